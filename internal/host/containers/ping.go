package containers

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
)

var (
	// ErrComing marks an engine that has not answered yet, and is worth waiting for.
	ErrComing = errors.New("the container engine is starting")
	// ErrListening is ErrComing for an engine whose socket accepts connections.
	ErrListening = fmt.Errorf("%w: its socket accepts connections", ErrComing)
	// ErrNotComing marks an engine that has not answered, with no sign that it will.
	ErrNotComing = errors.New("the container engine is not available")
)

// Ping connects to the engine, which starts one that is socket-activated, and waits for a reply
// until ctx ends. The engine serves no request before it has restored its containers, and restarted
// those that have a restart policy. The error is ErrComing or ErrNotComing, with the evidence.
func Ping(ctx context.Context, h *machine.Host) error {
	if !h.Live() {
		return fmt.Errorf("%w: %w", ErrNotComing, machine.ErrUnavailable)
	}
	engine, err := dockerClient(h)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotComing, err)
	}
	defer engine.Close()
	return ping(ctx, engine, func(ctx context.Context) string { return signOfEngine(ctx, h) })
}

// ping calls signOfStart only for an engine that does not listen.
func ping(ctx context.Context, engine *client.Client, signOfStart func(context.Context) string) error {
	ctx, cancel := context.WithTimeout(ctx, dockerTimeout)
	defer cancel()

	var accepted, refused atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{ConnectDone: func(_, _ string, err error) {
		// EAGAIN is a Unix socket whose queue is full.
		if err == nil || errors.Is(err, syscall.EAGAIN) {
			accepted.Store(true)
		} else if errors.Is(err, fs.ErrPermission) {
			refused.Store(true)
		}
	}})
	// A proxy in front of the engine may answer /_ping by itself.
	api, err := openAPI(traced, engine)
	if err == nil {
		defer api.close()
		_, err = get[[]json.RawMessage](traced, api, "/containers/json?limit=1")
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		return nil
	case refused.Load(), untrusted, errdefs.IsPermissionDenied(err), errdefs.IsUnauthorized(err):
		// Waiting would not change these.
	case accepted.Load():
		return fmt.Errorf("%w: %w", ErrListening, err)
	// A local socket refuses at once, so only a busy machine runs out of time before that.
	case ctx.Err() == nil || strings.HasPrefix(engine.DaemonHost(), "unix://"):
		sign, late := machine.Start(func() (string, error) { return signOfStart(ctx), nil }).Wait(ctx)
		if late != nil || sign == "" && ctx.Err() != nil {
			// To give up on a machine that is merely slow to boot would be worse than to ask again.
			sign = "there was no time to look for it"
		}
		if sign != "" {
			return fmt.Errorf("%w: %s: %w", ErrComing, sign, err)
		}
	}
	return fmt.Errorf("%w: %w", ErrNotComing, err)
}

// signOfEngine says why an engine that does not listen yet can be expected to, or is empty.
func signOfEngine(ctx context.Context, h *machine.Host) string {
	// In this order, an engine that systemd starts between the two looks is seen by the second.
	switch {
	case systemd.IsStarting(ctx, "docker.service"):
		return "docker.service is starting or queued"
	case processes.FindRuntime(h).Engine:
		return "dockerd is running"
	}
	return ""
}
