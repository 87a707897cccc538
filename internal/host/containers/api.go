package containers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// The client library decodes every field of a reply, and refuses values that the engines accept, such as a
// range of exposed ports. So it only finds the way to the engine and agrees on a version, and the replies are
// decoded here, into the few fields that are needed. Docker 20.10 to 29 and Podman agree on those.

// listed is an entry of the engine's list.
type listed struct {
	naming
	State      container.ContainerState
	HostConfig struct{ NetworkMode string }
	Mounts     []struct{ Source string }
	// garbled is why the fields beyond its naming may be incomplete.
	garbled error
}

// naming is what shows whether a container is Nomad's.
type naming struct {
	ID     string `json:"Id"`
	Names  []string
	Labels struct {
		AllocID string `json:"com.hashicorp.nomad.alloc_id"`
		Task    string `json:"com.hashicorp.nomad.task_name"`
	}
}

// inspected is the engine's answer about one container.
type inspected struct {
	ID    string `json:"Id"`
	Name  string
	State struct {
		Status container.ContainerState
		Pid    int
	}
	HostConfig struct {
		Runtime   string
		LogConfig struct{ Type string }
	}
	NetworkSettings networkSettings
}

// maxReply is far more than the list of a node's containers takes.
const maxReply = 64 << 20

// api reads from one engine. It is safe for concurrent use.
type api struct {
	http *http.Client
	base string
}

// openAPI agrees on a version with the engine. The caller closes both.
func openAPI(ctx context.Context, engine *client.Client) (*api, error) {
	// A proxy may refuse the ping, and pass the rest.
	if _, err := engine.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err != nil && (client.IsErrConnectionFailed(err) || ctx.Err() != nil) {
		return nil, err
	}
	address, err := client.ParseHostURL(engine.DaemonHost())
	if err != nil {
		return nil, err
	}
	host, dial := address.Host, engine.Dialer()
	if address.Scheme != "tcp" {
		host = client.DummyHost
	}
	// The dialer sees to TLS.
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }, MaxIdleConnsPerHost: inspectors}
	return &api{
		http: &http.Client{Transport: transport, CheckRedirect: client.CheckRedirect},
		base: "http://" + host + strings.TrimSuffix(address.Path, "/") + "/v" + engine.ClientVersion(),
	}, nil
}

func (a *api) close() { a.http.CloseIdleConnections() }

var errorOfStatus = map[int]error{
	http.StatusUnauthorized:        errdefs.ErrUnauthenticated,
	http.StatusForbidden:           errdefs.ErrPermissionDenied,
	http.StatusNotFound:            errdefs.ErrNotFound,
	http.StatusInternalServerError: errdefs.ErrInternal,
}

func get[T any](ctx context.Context, a *api, path string) (reply T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.base+path, http.NoBody)
	if err != nil {
		return reply, err
	}
	response, err := a.http.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return reply, failed.Err // Its address is made up.
	} else if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	body := json.NewDecoder(io.LimitReader(response.Body, maxReply))
	if response.StatusCode == http.StatusOK {
		return reply, body.Decode(&reply)
	}
	var refusal struct{ Message string }
	_ = body.Decode(&refusal) // A proxy's page has no message.
	kind, known := errorOfStatus[response.StatusCode]
	if !known {
		kind = errdefs.ErrUnknown
	}
	return reply, fmt.Errorf("the engine answered %d (%w): %.200q", response.StatusCode, kind, refusal.Message)
}

// list returns every container. With errNameless it returns those that could be told apart.
func (a *api) list(ctx context.Context) (entries []listed, err error) {
	const path = "/containers/json?all=1"
	raw, err := get[[]json.RawMessage](ctx, a, path)
	if errdefs.IsInternal(err) {
		// Podman fails the whole list if a container goes while it is being made.
		raw, err = get[[]json.RawMessage](ctx, a, path)
	}
	for _, one := range raw {
		var entry listed
		if entry.garbled = json.Unmarshal(one, &entry); entry.garbled != nil {
			if nameless := json.Unmarshal(one, new(naming)); nameless != nil {
				err = fmt.Errorf("%w: %w", errNameless, nameless)
				continue
			}
		}
		entries = append(entries, entry)
	}
	return entries, err
}

var errNameless = errors.New("a container's name cannot be read, so it may be any allocation's")

func (a *api) inspect(ctx context.Context, id string) (inspected, error) {
	found, err := get[inspected](ctx, a, "/containers/"+url.PathEscape(id)+"/json")
	if err == nil && found.State.Status == "" {
		err = errors.New("the engine's answer has no state")
	}
	return found, err
}
