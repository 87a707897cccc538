package containers

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Remove removes a container, and never its volumes. A running one is refused
// (ErrChanged) unless stop is set, or it is a pause container whose network no other shares.
func Remove(ctx context.Context, h *machine.Host, c node.Container, stop bool) error {
	return actOn(ctx, h, c, "remove", func(ctx context.Context, engine *client.Client, running bool) error {
		return removeContainer(ctx, engine, c, running, stop)
	})
}

// Stop has the engine send a container its stop signal, and SIGKILL after [processes.StopGrace].
func Stop(ctx context.Context, h *machine.Host, c node.Container) error {
	return actOn(ctx, h, c, "stop", func(ctx context.Context, engine *client.Client, _ bool) error { return stopContainer(ctx, engine, c) })
}

// actOn calls act if the engine still has that very container. One that has gone is no error.
func actOn(ctx context.Context, h *machine.Host, c node.Container, verb string, act func(_ context.Context, _ *client.Client, running bool) error) error {
	if !h.Live() {
		return machine.ErrUnavailable
	}
	ctx, cancel := context.WithTimeout(ctx, dockerTimeout)
	defer cancel()
	engine, err := engineOf(h, c)
	if err != nil {
		return err
	}
	defer engine.Close()
	running, err := stillRuns(ctx, engine, c)
	if err == nil {
		err = act(ctx, engine, running)
	}
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("%s container %q: %w", verb, c.Name, err)
	}
	return nil
}

func engineOf(h *machine.Host, c node.Container) (*client.Client, error) {
	if c.Podman != "" {
		return podmanClient(c.Podman)
	}
	return dockerClient(h)
}

func stillRuns(ctx context.Context, engine *client.Client, c node.Container) (bool, error) {
	api, err := openAPI(ctx, engine)
	if err != nil {
		return false, err
	}
	defer api.close()
	now, err := api.inspect(ctx, c.ID)
	if err != nil {
		return false, err
	}
	// The engine also takes a name, or a prefix, for an ID.
	if now.ID != c.ID || strings.TrimPrefix(now.Name, "/") != c.Name {
		return false, fsutil.ErrChanged
	}
	return isRunning(now.State.Status), nil
}

func stopContainer(ctx context.Context, engine *client.Client, c node.Container) error {
	_, err := engine.ContainerStop(ctx, c.ID, client.ContainerStopOptions{Timeout: new(int(processes.StopGrace.Seconds()))})
	return err
}

func removeContainer(ctx context.Context, engine *client.Client, c node.Container, running, stop bool) error {
	switch {
	case !running:
	case c.Pause && c.Name == pausePrefix+c.AllocID:
		if !stop {
			if err := checkNoGuests(ctx, engine, c); err != nil {
				return err
			}
		}
	case stop:
		if err := stopContainer(ctx, engine, c); err != nil {
			return err
		}
	default:
		return fmt.Errorf("it is running: %w", fsutil.ErrChanged)
	}
	// Without Force the engine itself refuses one that has started since.
	_, err := engine.ContainerRemove(ctx, c.ID, client.ContainerRemoveOptions{Force: running})
	return err
}

// checkNoGuests refuses while a running container shares the pause container's network.
func checkNoGuests(ctx context.Context, engine *client.Client, pause node.Container) error {
	api, err := openAPI(ctx, engine)
	if err != nil {
		return err
	}
	defer api.close()
	list, err := api.list(ctx)
	if err != nil {
		// Not wrapped: a 404 here does not mean that the container is gone.
		return errors.New("list containers: " + err.Error())
	}
	for _, other := range list {
		mode := other.HostConfig.NetworkMode
		if isRunning(other.State) && (mode == "container:"+pause.ID || mode == "container:"+pause.Name || mode == "" && other.garbled != nil) {
			return fmt.Errorf("container %.12s is running in its network: %w", other.ID, fsutil.ErrChanged)
		}
	}
	return nil
}
