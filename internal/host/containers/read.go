// Package containers asks Docker and Podman for the containers that Nomad made, and removes one.
package containers

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

const (
	pausePrefix = "nomad_init_"

	startDocker = "start Docker, or wait until it answers"

	// dockerTimeout bounds a look at the engine, or one removal, whatever the caller allows.
	dockerTimeout = 30 * time.Second
	// inspectTimeout bounds the inspection of all containers. inspectors is how many are asked about at a time, so that a few that hang hold up no other.
	inspectTimeout = 15 * time.Second
	inspectors     = 16
)

func dockerEndpoint(h *machine.Host) string {
	// The client never sends a password, and would repeat it in its errors.
	return cmp.Or(h.DockerEndpoint, text.WithoutPassword(os.Getenv(client.EnvOverrideHost)), client.DefaultDockerHost)
}

func dockerClient(h *machine.Host) (*client.Client, error) {
	options := []client.Opt{client.WithHost(dockerEndpoint(h))}
	if h.DockerCA != "" || h.DockerCert != "" || h.DockerKey != "" {
		options = append(options, client.WithTLSClientConfig(h.DockerCA, h.DockerCert, h.DockerKey))
	} else if h.DockerEndpoint == "" {
		options = append([]client.Opt{client.WithTLSClientConfigFromEnv()}, options...)
	}
	return client.New(options...)
}

// Read asks the engine, but never wakes one that waits for its first connection.
// It calls runtime only where the engine's silence must be explained.
func Read(ctx context.Context, h *machine.Host, l *mounts.Layout, hinted map[string]bool, runtime func() processes.Runtime) ([]node.Container, error) {
	notRunning := machine.Absent("no container runtime is running")
	if !h.Live() {
		return nil, notRunning
	}
	socket, local := strings.CutPrefix(dockerEndpoint(h), "unix://")
	if local && !worthDialling(socket) {
		if found := runtime(); found.Idle {
			return nil, notRunning
		} else if !found.Engine {
			return nil, machine.WithHelp(errors.New("dockerd is not running, but containers may be"), startDocker)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, dockerTimeout)
	defer cancel()
	engine, err := dockerClient(h)
	if err != nil {
		return nil, machine.WithHelp(err, startDocker)
	}
	defer engine.Close()
	containers, err := listContainers(ctx, engine, l, hinted)
	switch {
	case err == nil:
		return containers, nil
	case local && client.IsErrConnectionFailed(err) && ctx.Err() == nil && runtime().Idle:
		return nil, notRunning
	}
	return containers, withHelp(err, startDocker)
}

// withHelp adds to an engine's error how to start it, unless the user may not ask it at all.
func withHelp(err error, start string) error {
	if os.Geteuid() != 0 && strings.Contains(err.Error(), "permission denied") {
		return machine.WithHelp(err, "run as root")
	}
	return machine.WithHelp(err, start)
}

// worthDialling reports whether something other than a stopped dockerd may be behind a socket.
// Under systemd, connecting to docker.sock would start the engine, and its containers with it.
func worthDialling(socket string) bool {
	resolved, err := filepath.EvalSymlinks(socket)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return !systemd.Booted() || filepath.Base(resolved) != "docker.sock"
}

// listContainers marks a container that cannot be inspected, and does not fail for it.
func listContainers(ctx context.Context, engine *client.Client, l *mounts.Layout, hinted map[string]bool) ([]node.Container, error) {
	api, err := openAPI(ctx, engine)
	if err != nil {
		return nil, err
	}
	defer api.close()
	list, err := api.list(ctx)
	var found []node.Container
	for _, entry := range list {
		if c, ok := nomadContainer(l, entry, hinted); ok {
			found = append(found, c)
		}
	}
	slices.SortFunc(found, func(a, b node.Container) int { return strings.Compare(a.Name, b.Name) })
	// A container that hangs must leave time to hand in the others, and to read their namespaces.
	ctx, cancel := machine.Share(ctx, 2, inspectTimeout)
	defer cancel()
	machine.EachWith(inspectors, len(found), func(i int) {
		if c := &found[i]; c.Running {
			describe(ctx, api, c)
		}
	})
	return found, err
}

// describe adds what only an inspection shows. A container that has gone since the list is unknown too: its task may be restarting.
func describe(ctx context.Context, api *api, c *node.Container) {
	details, err := api.inspect(ctx, c.ID)
	if err != nil {
		c.Unreadable, c.TimedOut = err.Error(), errors.Is(err, context.DeadlineExceeded)
		return
	}
	c.Running, c.PID, c.SandboxKey = isRunning(details.State.Status), details.State.Pid, details.NetworkSettings.SandboxKey
	c.Paused = details.State.Status == container.StatePaused
	c.ServesLogs = slices.Contains([]string{"json-file", "local", "journald"}, details.HostConfig.LogConfig.Type)
	// Of several networks, the one that it was started in is the one that Nomad saw.
	networks := details.NetworkSettings.Networks
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		if ip, err := netip.ParseAddr(networks[name].IPAddress); err == nil && (c.Address == "" || name == c.NetworkMode) {
			c.Address, c.Network, c.AddressIPv6 = ip.String(), name, ""
			if ip, err := netip.ParseAddr(networks[name].GlobalIPv6Address); err == nil {
				c.AddressIPv6 = ip.String()
			}
		}
	}
	c.Net = details.net(c.Network)
}

// isRunning counts every state that is not known to be at rest.
func isRunning(state container.ContainerState) bool {
	return !slices.Contains([]container.ContainerState{container.StateCreated, container.StateExited, container.StateDead, podmanStopped, podmanConfigured}, state)
}

func nomadContainer(l *mounts.Layout, s listed, hinted map[string]bool) (node.Container, bool) {
	c := node.Container{ID: s.ID, Running: isRunning(s.State), NetworkMode: s.HostConfig.NetworkMode}
	for _, name := range s.Names {
		// The others, with a second slash, are links.
		if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") {
			c.Name = name
		}
	}
	split := max(len(c.Name)-uuid.Len, 0)
	prefix, nameID := c.Name[:split], c.Name[split:]
	labelled := uuid.Is(s.Labels.AllocID)
	switch {
	case labelled:
		c.AllocID = s.Labels.AllocID
	case uuid.Is(nameID) && (prefix == pausePrefix || strings.HasSuffix(prefix, "-")):
		c.AllocID = nameID
	default:
		return node.Container{}, false
	}
	c.Pause = c.Name == pausePrefix+c.AllocID
	if c.Task = s.Labels.Task; c.Task == "" && !c.Pause && nameID == c.AllocID {
		c.Task = strings.TrimSuffix(prefix, "-")
	}
	for _, m := range s.Mounts {
		// A CSI volume's path has the ID in it too, so go by the shared directory.
		if strings.HasSuffix(m.Source, "/"+c.AllocID+"/alloc") {
			c.AllocDir = l.ClientDir(m.Source, c.AllocID)
		}
		// Nomad does not label a container with its task unless it is told to, and a container can be renamed.
		if taskDir, ok := strings.CutSuffix(m.Source, "/local"); ok && c.Task == "" && filepath.Base(filepath.Dir(taskDir)) == c.AllocID {
			c.Task = filepath.Base(taskDir)
		}
	}
	if s.garbled != nil {
		c.Unreadable = "its entry in the engine's list: " + s.garbled.Error()
	}
	// Anyone can end a name with a UUID.
	return c, labelled || c.Pause || hinted[c.AllocID] || c.AllocDir != "" || s.garbled != nil
}
