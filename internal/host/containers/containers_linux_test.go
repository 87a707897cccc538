package containers

import (
	"context"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/node"
)

// serveEngine answers as Docker 20.10 on a socket of its own. The Host has no Root, but reaches no other engine.
func serveEngine(t *testing.T, mux *http.ServeMux) (*machine.Host, *mounts.Layout) {
	dir, err := os.MkdirTemp("", "engine") // a socket's path must be short
	Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "s"))
	Must(t, err)
	mux.HandleFunc("/_ping", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.41") })
	server := &http.Server{Handler: mux}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	h := &machine.Host{AllocDir: dir + "/alloc", DockerEndpoint: "unix://" + listener.Addr().String()}
	l, err := mounts.ReadLayout(t.Context(), h)
	Must(t, err)
	return h, l
}

func idle() processes.Runtime { return processes.Runtime{Idle: true} }

func busy() processes.Runtime { return processes.Runtime{Engine: true} }

func TestContainers(t *testing.T) {
	mux := http.NewServeMux()
	h, l := serveEngine(t, mux)
	expand := strings.NewReplacer("$A", IDA, "$B", IDB, "$D", h.AllocDir).Replace
	mux.HandleFunc("GET /v1.41/containers/json", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, expand(`[
			{"Id":"pause","Names":["/nomad_init_$A"],"State":"running","HostConfig":{"NetworkMode":"none"}},
			{"Id":"web","Names":["/web-$A"],"State":"paused","HostConfig":{"NetworkMode":"container:pause"},
			 "Labels":{"com.hashicorp.nomad.alloc_id":"$A"}},
			{"Id":"old","Names":["/a-b-$B"],"State":"exited","Mounts":[{"Source":"$D/$B/alloc"}]},
			{"Id":"stranger","Names":["/ci-$B"],"State":"running"}]`))
	})
	for id, reply := range map[string]string{
		"pause": `{"Id":"pause","Name":"/nomad_init_$A","State":{"Status":"running","Pid":7},"NetworkSettings":{"SandboxKey":"/ns"}}`,
		"web":   `{"Id":"web","Name":"/web-$A","State":{"Status":"paused","Pid":8}}`,
		"old":   `{"Id":"old","Name":"/a-b-$B","State":{"Status":"exited"}}`,
	} {
		mux.HandleFunc("GET /v1.41/containers/"+id+"/json", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, expand(reply)) })
	}
	var mu sync.Mutex
	var changes []string
	record := func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		changes = append(changes, r.Method+" "+strings.TrimPrefix(r.URL.RequestURI(), "/v1.41/containers/"))
		w.WriteHeader(http.StatusNoContent)
	}
	mux.HandleFunc("DELETE /v1.41/containers/{id}", record)
	mux.HandleFunc("POST /v1.41/containers/{id}/stop", record)

	ctx := t.Context()
	old := node.Container{ID: "old", Name: "a-b-" + IDB, AllocID: IDB, Task: "a-b", AllocDir: h.AllocDir}
	pause := node.Container{ID: "pause", Name: "nomad_init_" + IDA, AllocID: IDA, Pause: true, Running: true, PID: 7, SandboxKey: "/ns", NetworkMode: "none"}
	web := node.Container{ID: "web", Name: "web-" + IDA, AllocID: IDA, Task: "web", Running: true, Paused: true, PID: 8, NetworkMode: "container:pause"}
	got, err := Read(ctx, h, l, nil, busy)
	Must(t, err)
	Equal(t, got, []node.Container{old, pause, web})

	WantError(t, Remove(ctx, h, web, false), fsutil.ErrChanged)
	WantError(t, Remove(ctx, h, pause, false), fsutil.ErrChanged)
	WantError(t, Remove(ctx, h, node.Container{ID: "old", Name: "renamed"}, true), fsutil.ErrChanged)
	WantError(t, Remove(ctx, FakeHost(t), old, true), machine.ErrUnavailable)
	Must(t, Remove(ctx, h, node.Container{ID: "vanished"}, false))
	Must(t, Remove(ctx, h, old, false))
	Must(t, Remove(ctx, h, web, true))
	mu.Lock()
	defer mu.Unlock()
	Equal(t, changes, []string{"DELETE old", "POST web/stop?t=5", "DELETE web?force=1"})
}

func TestEngineThatDoesNotAnswer(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	h, l := serveEngine(t, mux)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	_, err := Read(ctx, h, l, nil, idle)
	Equal(t, machine.ReadingOf(err).Status, node.ReadFailed)

	h.DockerEndpoint += ".missing"
	_, err = Read(t.Context(), h, l, nil, busy)
	Equal(t, machine.ReadingOf(err).Status, node.ReadFailed)
	_, err = Read(t.Context(), h, l, nil, idle)
	Equal(t, machine.ReadingOf(err).Status, node.ReadAbsent)
}

func TestPingNeedsMoreThanAProxysWord(t *testing.T) {
	for status, want := range map[int]error{http.StatusOK: nil, http.StatusBadGateway: ErrComing, http.StatusForbidden: ErrNotComing} {
		mux := http.NewServeMux()
		mux.HandleFunc("GET /v1.41/containers/json", func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, "[]")
		})
		h, _ := serveEngine(t, mux)
		WantError(t, Ping(t.Context(), h), want)
	}
	WantError(t, Ping(t.Context(), FakeHost(t)), ErrNotComing)
}

func TestAPingThatIsCutShortShowsNothing(t *testing.T) {
	h, _ := serveEngine(t, http.NewServeMux())
	h.DockerEndpoint += ".missing"
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	WantError(t, Ping(ctx, h), ErrComing)
}

// Docker 29 refuses the version that 20.10 speaks.
func TestANewEngineOverTLS(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/_ping", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.52") })
	mux.HandleFunc("GET /v1.52/containers/json", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `[{"Id":"pause","Names":["/nomad_init_`+IDA+`"],"State":"exited"}]`)
	})
	server := httptest.NewTLSServer(mux)
	defer server.Close()
	h, l := serveEngine(t, http.NewServeMux())
	h.DockerEndpoint, h.DockerCA = "tcp://"+server.Listener.Addr().String(), filepath.Join(t.TempDir(), "ca.pem")
	Write(t, h.DockerCA, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	found, err := Read(t.Context(), h, l, nil, busy)
	Must(t, err)
	Equal(t, len(found), 1)
}
