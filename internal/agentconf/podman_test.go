package agentconf

import (
	"slices"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestPodman(t *testing.T) {
	const (
		bare = `plugin "nomad-driver-podman" {}`
		one  = "plugin \"nomad-driver-podman\" { config {\n socket_path = \"unix:///a\"\n recover_stopped = true\n gc { container = false }\n} }"
		two  = "plugin \"podman\" { config {\n socket { socket_path = \"unix:/a\" }\n socket {\n name = \"b\"\n socket_path = \"http://u:secret@b:80\"\n}\n} }"
	)
	both := node.PodmanSettings{KeepContainers: true, RecoverStopped: true}
	for name, c := range map[string]struct {
		files    []string
		sockets  []string
		settings node.PodmanSettings
	}{
		"no block":                {files: []string{`plugin "docker" { config { gc { container = false } } }`}},
		"the default socket":      {files: []string{bare}, sockets: []string{""}},
		"one socket":              {[]string{one}, []string{"unix:///a"}, both},
		"several":                 {files: []string{two}, sockets: []string{"unix:/a", "http://b:80"}},
		"a later config replaces": {files: []string{one, `plugin "nomad-driver-podman" { config { extra_labels = ["*"] } }`}, sockets: []string{""}},
		"a later bare block":      {[]string{one, bare, `region = "x"`}, []string{"unix:///a"}, both},
		"JSON": {
			files:   []string{`{"plugin": {"nomad-driver-podman": {"config": {"socket": [{"socket_path": "unix:///a"}, {"socket_path": "unix:///b"}]}}}}`},
			sockets: []string{"unix:///a", "unix:///b"},
		},
	} {
		if got := load(t, c.files...).Podman; !slices.Equal(got.Sockets, c.sockets) || got.PodmanSettings != c.settings {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
