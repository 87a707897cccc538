package containers

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Each reply has values that the engines send, and that the client library's own types refuse.
const (
	oddlyListed    = `"Ports":[{"IP":"%eth0","PrivatePort":70000}],"NetworkSettings":{"Networks":{"n":{"MacAddress":"-","Gateway":"invalid IP"}}}`
	oddlyInspected = `"Config":{"ExposedPorts":{"33060-33061/tcp":{}},"StopSignal":15},"HostConfig":{"Dns":["resolver"]}`
)

func TestOneOddContainerLeavesTheOthersReadable(t *testing.T) {
	mux := http.NewServeMux()
	h, l := serveEngine(t, mux)
	h.PodmanSockets = []string{h.DockerEndpoint}
	var entries []string
	for id, answer := range map[string]http.HandlerFunc{
		"ranged": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"Id":"ranged","Name":"/ranged-%s","State":{"Status":"running","Pid":7},%s,
				"NetworkSettings":{"Networks":{"a":{"IPAddress":""},"n":{"IPAddress":"10.0.0.2","GlobalIPv6Address":"fd00::2"}}}}`, IDA, oddlyInspected)
		},
		"failing": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"message":"no layer"}`, http.StatusInternalServerError)
		},
		"garbled":   func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"State":{"Status":"exited","Pid":"x"}}`) },
		"stateless": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{}`) },
		"vanished":  http.NotFound,
		"hung":      func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		mux.HandleFunc("GET /v1.41/containers/"+id+"/json", answer)
		entries = append(entries, fmt.Sprintf(`{"Id":%q,"Names":["/%[1]s-%s"],"State":"running",%s}`, id, IDA, oddlyListed))
	}
	entries = append(entries, `{"Id":"listed","Names":["/listed-`+IDB+`"],"State":"exited","Mounts":7}`, `{"Id":"stranger","Names":["/db"],"State":7}`)
	var lists atomic.Int32
	mux.HandleFunc("GET /v1.41/containers/json", func(w http.ResponseWriter, _ *http.Request) {
		if lists.Add(1) == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, "["+strings.Join(entries, ",")+"]")
	})
	mux.HandleFunc("POST /v1.41/containers/ranged/stop", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })

	hinted := map[string]bool{IDA: true}
	for _, read := range []func(context.Context) ([]node.Container, error){
		func(ctx context.Context) ([]node.Container, error) { return Read(ctx, h, l, hinted, busy) },
		func(ctx context.Context) ([]node.Container, error) { return ReadPodman(ctx, h, l, hinted) },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
		found, err := read(ctx)
		cancel()
		Must(t, err)
		Equal(t, len(found), 7)
		for _, c := range found {
			if c.ID == "ranged" {
				Equal(t, []string{c.Unreadable, c.Address, c.AddressIPv6, fmt.Sprint(c.PID)}, []string{"", "10.0.0.2", "fd00::2", "7"})
				Must(t, Stop(t.Context(), h, c))
			} else if c.Unreadable == "" || c.Running != (c.ID != "listed") || c.TimedOut != (c.ID == "hung") {
				t.Errorf("%+v", c)
			}
		}
	}
	Must(t, Ping(t.Context(), h))
}

func TestAContainerWithNoNameMayBeAnyones(t *testing.T) {
	mux := http.NewServeMux()
	h, l := serveEngine(t, mux)
	mux.HandleFunc("GET /v1.41/containers/json", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `[{"Id":"odd","Names":7},{"Id":"pause","Names":["/nomad_init_`+IDA+`"],"State":"exited"}]`)
	})
	found, err := Read(t.Context(), h, l, nil, busy)
	WantError(t, err, errNameless)
	Equal(t, len(found), 1)
}
