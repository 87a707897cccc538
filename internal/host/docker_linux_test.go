package host

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// serveEngine answers as Docker 20.10 on a socket of its own. Nothing here calls Observe,
// so the Host, which has no Root, reaches nothing else.
func serveEngine(t *testing.T, mux *http.ServeMux) (*Host, *layout) {
	dir, err := os.MkdirTemp("", "engine") // a socket's path must be short
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "s"))
	must(t, err)
	mux.HandleFunc("/_ping", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.41") })
	server := &http.Server{Handler: mux}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	h := &Host{AllocDir: dir + "/alloc", DockerEndpoint: "unix://" + listener.Addr().String()}
	return h, &layout{host: h, allocs: h.place(nil, h.AllocDir)}
}

func TestContainers(t *testing.T) {
	mux := http.NewServeMux()
	h, l := serveEngine(t, mux)
	expand := strings.NewReplacer("$A", idA, "$B", idB, "$D", h.AllocDir).Replace
	mux.HandleFunc("GET /v1.41/containers/json", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, expand(`[
			{"Id":"pause","Names":["/nomad_init_$A"],"State":"running","HostConfig":{"NetworkMode":"none"}},
			{"Id":"web","Names":["/web-$A"],"State":"paused","HostConfig":{"NetworkMode":"container:pause"},
			 "Labels":{"com.hashicorp.nomad.alloc_id":"$A"}},
			{"Id":"old","Names":["/a-b-$B"],"State":"exited","Mounts":[{"Source":"$D/$B/alloc"}]},
			{"Id":"vanished","Names":["/nomad_init_$B"],"State":"running"},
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
	old := Container{ID: "old", Name: "a-b-" + idB, AllocID: idB, Task: "a-b", AllocDir: h.AllocDir}
	pause := Container{ID: "pause", Name: "nomad_init_" + idA, AllocID: idA, Pause: true, Running: true, PID: 7, SandboxKey: "/ns", NetworkMode: "none"}
	web := Container{ID: "web", Name: "web-" + idA, AllocID: idA, Task: "web", Running: true, PID: 8, NetworkMode: "container:pause"}
	got, source := h.readContainers(ctx, l, nil, false)
	equal(t, source, Source{Status: OK})
	equal(t, got, []Container{old, pause, web})

	wantError(t, h.RemoveContainer(ctx, web, false), ErrChanged)
	wantError(t, h.RemoveContainer(ctx, pause, false), ErrChanged)
	wantError(t, h.RemoveContainer(ctx, Container{ID: "old", Name: "renamed"}, true), ErrChanged)
	wantError(t, fakeHost(t).RemoveContainer(ctx, old, true), ErrUnavailable)
	must(t, h.RemoveContainer(ctx, Container{ID: "vanished"}, false))
	must(t, h.RemoveContainer(ctx, old, false))
	must(t, h.RemoveContainer(ctx, web, true))
	mu.Lock()
	defer mu.Unlock()
	equal(t, changes, []string{"DELETE old", "POST web/stop?t=5", "DELETE web?force=1"})
}

func TestEngineThatDoesNotAnswer(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	h, l := serveEngine(t, mux)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	_, source := h.readContainers(ctx, l, nil, true)
	equal(t, source.Status, Failed)

	h.DockerEndpoint += ".missing"
	_, source = h.readContainers(t.Context(), l, nil, false)
	equal(t, source.Status, Failed)
	_, source = h.readContainers(t.Context(), l, nil, true)
	equal(t, source.Status, Absent)
}
