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
	if err := removeContainer(ctx, engine, c, stop); err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("remove container %q: %w", c.Name, err)
	}
	return nil
}

func engineOf(h *machine.Host, c node.Container) (*client.Client, error) {
	if c.Podman != "" {
		return podmanClient(c.Podman)
	}
	return dockerClient(h)
}

func removeContainer(ctx context.Context, engine *client.Client, c node.Container, stop bool) error {
	details, err := engine.ContainerInspect(ctx, c.ID, client.ContainerInspectOptions{})
	if err != nil {
		return err
	}
	now := details.Container
	// The engine also takes a name, or a prefix, for an ID.
	if now.ID != c.ID || strings.TrimPrefix(now.Name, "/") != c.Name || now.State == nil {
		return fsutil.ErrChanged
	}
	running := isRunning(now.State.Status)
	switch {
	case !running:
	case c.Pause && c.Name == pausePrefix+c.AllocID:
		if !stop {
			if err := checkNoGuests(ctx, engine, c); err != nil {
				return err
			}
		}
	case stop:
		grace := int(processes.StopGrace.Seconds())
		if _, err := engine.ContainerStop(ctx, c.ID, client.ContainerStopOptions{Timeout: &grace}); err != nil {
			return err
		}
	default:
		return fmt.Errorf("it is running: %w", fsutil.ErrChanged)
	}
	// Without Force the engine itself refuses one that has started since.
	_, err = engine.ContainerRemove(ctx, c.ID, client.ContainerRemoveOptions{Force: running})
	return err
}

// checkNoGuests refuses while a running container shares the pause container's network.
func checkNoGuests(ctx context.Context, engine *client.Client, pause node.Container) error {
	list, err := engine.ContainerList(ctx, client.ContainerListOptions{})
	if err != nil {
		// Not wrapped: a 404 here does not mean that the container is gone.
		return errors.New("list containers: " + err.Error())
	}
	for _, other := range list.Items {
		mode := other.HostConfig.NetworkMode
		if isRunning(other.State) && (mode == "container:"+pause.ID || mode == "container:"+pause.Name) {
			return fmt.Errorf("container %.12s is running in its network: %w", other.ID, fsutil.ErrChanged)
		}
	}
	return nil
}
