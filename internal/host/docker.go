package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

const (
	allocLabel  = "com.hashicorp.nomad.alloc_id"
	taskLabel   = "com.hashicorp.nomad.task_name"
	pausePrefix = "nomad_init_"

	// dockerTimeout bounds a look at the engine, or one removal, whatever the caller allows.
	dockerTimeout = 30 * time.Second
)

func (h *Host) dockerEndpoint() string {
	return cmp.Or(h.DockerEndpoint, os.Getenv(client.EnvOverrideHost), client.DefaultDockerHost)
}

func (h *Host) dockerClient() (*client.Client, error) {
	options := []client.Opt{client.WithHost(h.dockerEndpoint())}
	if h.DockerCA != "" || h.DockerCert != "" || h.DockerKey != "" {
		options = append(options, client.WithTLSClientConfig(h.DockerCA, h.DockerCert, h.DockerKey))
	} else if h.DockerEndpoint == "" {
		options = append([]client.Opt{client.WithTLSClientConfigFromEnv()}, options...)
	}
	return client.New(options...)
}

// readContainers asks the engine. With idle, no runtime is among the host's processes.
func (h *Host) readContainers(ctx context.Context, l *layout, hinted map[string]bool, idle bool) ([]Container, Source) {
	notRunning := absent("no container runtime is running")
	if !h.live() {
		return nil, notRunning
	}
	socket, local := strings.CutPrefix(h.dockerEndpoint(), "unix://")
	if idle && local && !worthDialling(socket) {
		return nil, notRunning
	}
	ctx, cancel := context.WithTimeout(ctx, dockerTimeout)
	defer cancel()
	containers, err := h.listContainers(ctx, l, hinted)
	switch {
	case err == nil:
		return containers, sourceOf(nil)
	case idle && local && client.IsErrConnectionFailed(err) && ctx.Err() == nil:
		return nil, notRunning
	}
	source := sourceOf(helpError{err, "start Docker, or wait until it answers"})
	if os.Geteuid() != 0 && strings.Contains(err.Error(), "permission denied") {
		source.Help = "run as root"
	}
	return containers, source
}

// worthDialling reports whether something other than a stopped dockerd may be behind a socket.
// Under systemd, connecting to docker.sock would start the engine, and its containers with it.
func worthDialling(socket string) bool {
	resolved, err := filepath.EvalSymlinks(socket)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	systemd, _ := exists("/run/systemd/system")
	return !systemd || filepath.Base(resolved) != "docker.sock"
}

func (h *Host) listContainers(ctx context.Context, l *layout, hinted map[string]bool) ([]Container, error) {
	engine, err := h.dockerClient()
	if err != nil {
		return nil, err
	}
	defer engine.Close()
	list, err := engine.ContainerList(ctx, client.ContainerListOptions{All: true})
	if err != nil {
		return nil, err
	}
	var found []Container
	for _, summary := range list.Items {
		if c, ok := l.nomadContainer(summary, hinted); ok {
			found = append(found, c)
		}
	}
	slices.SortFunc(found, func(a, b Container) int { return strings.Compare(a.Name, b.Name) })
	var trouble problems
	each(len(found), func(i int) {
		c := &found[i]
		if !c.Running {
			return
		}
		details, err := engine.ContainerInspect(ctx, c.ID, client.ContainerInspectOptions{})
		if errdefs.IsNotFound(err) {
			c.ID = ""
			return
		}
		trouble.add(err)
		if state := details.Container.State; state != nil {
			c.Running, c.PID = isRunning(state.Status), state.Pid
		}
		if settings := details.Container.NetworkSettings; settings != nil {
			c.SandboxKey = settings.SandboxKey
		}
	})
	return slices.DeleteFunc(found, func(c Container) bool { return c.ID == "" }), trouble.err()
}

// isRunning counts every state that is not known to be at rest.
func isRunning(state container.ContainerState) bool {
	return state != container.StateCreated && state != container.StateExited && state != container.StateDead
}

func (l *layout) nomadContainer(s container.Summary, hinted map[string]bool) (Container, bool) {
	c := Container{ID: s.ID, Running: isRunning(s.State), NetworkMode: s.HostConfig.NetworkMode}
	for _, name := range s.Names {
		// The others, with a second slash, are links.
		if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") {
			c.Name = name
		}
	}
	split := max(len(c.Name)-uuidLen, 0)
	prefix, nameID := c.Name[:split], c.Name[split:]
	labelled := IsAllocID(s.Labels[allocLabel])
	switch {
	case labelled:
		c.AllocID = s.Labels[allocLabel]
	case IsAllocID(nameID) && (prefix == pausePrefix || strings.HasSuffix(prefix, "-")):
		c.AllocID = nameID
	default:
		return Container{}, false
	}
	c.Pause = c.Name == pausePrefix+c.AllocID
	if c.Task = s.Labels[taskLabel]; c.Task == "" && !c.Pause && nameID == c.AllocID {
		c.Task = strings.TrimSuffix(prefix, "-")
	}
	for _, m := range s.Mounts {
		// A CSI volume's path has the ID in it too, so go by the shared directory.
		if strings.HasSuffix(m.Source, "/"+c.AllocID+"/alloc") {
			c.AllocDir = l.clientDir(m.Source, c.AllocID)
		}
	}
	// Anyone can end a name with a UUID.
	return c, labelled || c.Pause || hinted[c.AllocID] || c.AllocDir != ""
}

// Derived reports whether the container has only Nomad's label, with neither its name nor its
// directory. `docker commit` puts the label, and the task's environment, into the image.
func (c Container) Derived() bool {
	return c.AllocDir == "" && !strings.HasSuffix(c.Name, c.AllocID)
}

// RemoveContainer removes a container, and never its volumes. A running one is refused
// (ErrChanged) unless stop is set, or it is a pause container whose network no other shares.
func (h *Host) RemoveContainer(ctx context.Context, c Container, stop bool) error {
	if !h.live() {
		return ErrUnavailable
	}
	ctx, cancel := context.WithTimeout(ctx, dockerTimeout)
	defer cancel()
	engine, err := h.dockerClient()
	if err != nil {
		return err
	}
	defer engine.Close()
	if err := removeContainer(ctx, engine, c, stop); err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("remove container %q: %w", c.Name, err)
	}
	return nil
}

func removeContainer(ctx context.Context, engine *client.Client, c Container, stop bool) error {
	details, err := engine.ContainerInspect(ctx, c.ID, client.ContainerInspectOptions{})
	if err != nil {
		return err
	}
	now := details.Container
	// The engine also takes a name, or a prefix, for an ID.
	if now.ID != c.ID || strings.TrimPrefix(now.Name, "/") != c.Name || now.State == nil {
		return ErrChanged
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
		grace := int(stopGrace.Seconds())
		if _, err := engine.ContainerStop(ctx, c.ID, client.ContainerStopOptions{Timeout: &grace}); err != nil {
			return err
		}
	default:
		return fmt.Errorf("it is running: %w", ErrChanged)
	}
	// Without Force the engine itself refuses one that has started since.
	_, err = engine.ContainerRemove(ctx, c.ID, client.ContainerRemoveOptions{Force: running})
	return err
}

// checkNoGuests refuses while a running container shares the pause container's network.
func checkNoGuests(ctx context.Context, engine *client.Client, pause Container) error {
	list, err := engine.ContainerList(ctx, client.ContainerListOptions{})
	if err != nil {
		// Not wrapped: a 404 here does not mean that the container is gone.
		return errors.New("list containers: " + err.Error())
	}
	for _, other := range list.Items {
		mode := other.HostConfig.NetworkMode
		if isRunning(other.State) && (mode == "container:"+pause.ID || mode == "container:"+pause.Name) {
			return fmt.Errorf("container %.12s is running in its network: %w", other.ID, ErrChanged)
		}
	}
	return nil
}
