package containers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Podman serves Docker's API on its own socket, so the same client asks both.

const (
	defaultPodmanSocket = "unix:///run/podman/podman.sock"

	// Two states at rest that Docker does not have: exited but not yet cleaned up, and never started.
	podmanStopped    container.ContainerState = "stopped"
	podmanConfigured container.ContainerState = "configured"
)

// PodmanInUse reports whether the agent uses a Podman. Any other is never asked:
// a connection would start its service, which writes to its own database.
func PodmanInUse(h *machine.Host, hints []machine.Hint) bool {
	return len(h.PodmanSockets) > 0 || slices.ContainsFunc(hints, func(hint machine.Hint) bool { return hint.Podman })
}

// podmanSockets returns those that the driver uses. An empty one stands for the driver's default.
func podmanSockets(h *machine.Host) []string {
	if len(h.PodmanSockets) == 0 || h.PodmanSockets[0] == "" {
		return []string{defaultPodmanSocket}
	}
	return h.PodmanSockets
}

// podmanClient takes an address as the driver does: unix:PATH, with or without slashes, or a URL.
func podmanClient(socket string) (*client.Client, error) {
	if path, local := strings.CutPrefix(socket, "unix:"); local {
		return client.New(client.WithHost("unix://" + strings.TrimPrefix(path, "//")))
	}
	if address, plain := strings.CutPrefix(socket, "http://"); plain {
		return client.New(client.WithHost("tcp://" + address))
	}
	return nil, errors.New("only unix: and http:// sockets can be asked")
}

// ReadPodman asks each of the driver's sockets. Unlike Docker's engine, Podman's service may be
// woken: it starts no container, and its containers run without it, so its silence proves nothing.
// It has been run only against a Podman that runs as root.
func ReadPodman(ctx context.Context, h *machine.Host, l *mounts.Layout, hinted map[string]bool) ([]node.Container, error) {
	if !h.Live() {
		return nil, machine.ErrUnavailable
	}
	ctx, cancel := context.WithTimeout(ctx, dockerTimeout)
	defer cancel()
	sockets := podmanSockets(h)
	lists := make([][]node.Container, len(sockets))
	var trouble machine.Problems
	machine.Each(len(sockets), func(i int) {
		var err error
		if lists[i], err = listPodman(ctx, sockets[i], l, hinted); err != nil {
			trouble.Add(withHelp(fmt.Errorf("%s: %w", sockets[i], err), "start podman.socket, or whatever serves that address"))
		}
	})
	var found []node.Container
	for _, c := range slices.Concat(lists...) {
		// Two sockets may lead to one Podman.
		if !slices.ContainsFunc(found, func(other node.Container) bool { return other.ID == c.ID }) {
			found = append(found, c)
		}
	}
	return found, trouble.Err()
}

func listPodman(ctx context.Context, socket string, l *mounts.Layout, hinted map[string]bool) ([]node.Container, error) {
	engine, err := podmanClient(socket)
	if err != nil {
		return nil, err
	}
	defer engine.Close()
	list, err := listContainers(ctx, engine, l, hinted)
	if client.IsErrConnectionFailed(err) && ctx.Err() == nil && !strings.Contains(err.Error(), "permission denied") {
		err = errors.New("nothing is listening") // the client's own words are about Docker
	}
	for i := range list {
		list[i].Podman = socket
	}
	// This driver makes no pause container, so one of that name is someone else's.
	return slices.DeleteFunc(list, func(c node.Container) bool { return c.Pause }), err
}

// PingPodman is Ping for all of the driver's sockets. One that is starting outweighs one that is not.
func PingPodman(ctx context.Context, h *machine.Host) error {
	if !h.Live() {
		return fmt.Errorf("%w: %w", ErrNotComing, machine.ErrUnavailable)
	}
	sockets := podmanSockets(h)
	failures := make([]error, len(sockets))
	machine.Each(len(sockets), func(i int) {
		engine, err := podmanClient(sockets[i])
		if err != nil {
			failures[i] = fmt.Errorf("%w: %w", ErrNotComing, err)
			return
		}
		defer engine.Close()
		failures[i] = ping(ctx, engine, signOfPodman)
	})
	return errors.Join(failures...)
}

func signOfPodman(ctx context.Context) string {
	if systemd.IsStarting(ctx, "podman.socket", "podman.service") {
		return "podman.socket or podman.service is starting or queued"
	}
	return ""
}
