package containers

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestPodmanSockets(t *testing.T) {
	mux := http.NewServeMux()
	h, l := serveEngine(t, mux)
	socket := h.DockerEndpoint
	h.DockerEndpoint += ".missing"
	mux.HandleFunc("GET /v1.41/containers/json", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, strings.NewReplacer("$A", IDA, "$D", h.AllocDir).Replace(`[
			{"Id":"web","Names":["/web-$A"],"State":"stopped","Mounts":[{"Source":"$D/$A/alloc"}]},
			{"Id":"pause","Names":["/nomad_init_$A"],"State":"exited"},
			{"Id":"stranger","Names":["/ci-$A"],"State":"exited"}]`))
	})
	want := []node.Container{{ID: "web", Name: "web-" + IDA, AllocID: IDA, Task: "web", AllocDir: h.AllocDir, Podman: socket}}

	h.PodmanSockets = []string{socket, strings.Replace(socket, "//", "", 1)}
	got, err := ReadPodman(t.Context(), h, l, nil)
	Must(t, err)
	Equal(t, got, want)
	Must(t, PingPodman(t.Context(), h))

	for _, silent := range []string{socket + ".missing", "ssh://core@host"} {
		h.PodmanSockets = []string{socket, silent}
		got, err = ReadPodman(t.Context(), h, l, nil)
		Equal(t, got, want)
		Equal(t, machine.ReadingOf(err).Status, node.ReadFailed)
		Equal(t, strings.HasPrefix(err.Error(), silent+": "), true)
	}
}
