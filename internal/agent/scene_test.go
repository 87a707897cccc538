//go:build linux

package agent

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
)

// scene is a machine in a directory, and a question about it.
type scene struct {
	*testing.T
	Query
}

type change func(*scene)

func newScene(t *testing.T, changes ...change) *scene {
	s := &scene{T: t, Query: Query{Root: t.TempDir()}}
	for _, change := range changes {
		change(s)
	}
	return s
}

func all(changes ...change) change {
	return func(s *scene) {
		for _, change := range changes {
			change(s)
		}
	}
}

func file(path, content string) change { return func(s *scene) { Write(s, s.Root+path, content) } }

// client has kept state in a data directory.
func client(dataDir string) change { return file(dataDir+"/client/state.db", "") }

// installed is a client with a config of its own.
func installed(configDir, dataDir string) change {
	return all(file(configDir+"/nomad.hcl", fmt.Sprintf("data_dir = %q", dataDir)), client(dataDir))
}

var packaged = installed("/etc/nomad.d", "/var/lib/nomad")

// process is an agent in a service, or in none, with the state.db of a data directory open, or none.
func process(pid int, service, dataDir, flags string) change {
	return func(s *scene) {
		dir := fmt.Sprintf("%s/proc/%d/", s.Root, pid)
		Write(s, dir+"stat", fmt.Sprintf("%d (nomad) S 1 0 0 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 5 0 0\n", pid))
		Write(s, dir+"cmdline", strings.ReplaceAll("nomad agent "+flags, " ", "\x00"))
		Write(s, dir+"cgroup", "0::/system.slice/"+service+"\n")
		Must(s, os.Symlink("/srv", dir+"cwd"))
		if dataDir != "" {
			Symlink(s, dataDir+"/client/state.db", dir+"fd/7")
		}
	}
}

// unit is a stopped nomad.service.
func unit(execStart string) change {
	return func(s *scene) {
		s.CapturedUnit = &systemd.Unit{
			Name: systemd.DefaultUnit, ActiveState: "inactive", Agent: agentconf.ParseUnexpandedFlags(strings.Fields(execStart), "/"),
		}
	}
}

func dir(path string) change { return func(s *scene) { s.Dir = s.Root + path } }

func configFlag(path string) change {
	return func(s *scene) { s.Configs = append(s.Configs, s.Root+path) }
}

func (s *scene) find() *Agent {
	s.Helper()
	a, err := Find(s.Context(), s.Query)
	Must(s, err)
	return a
}

func (s *scene) unrooted(words ...string) string {
	return strings.ReplaceAll(strings.Join(words, " "), s.Root, "")
}
