package mounts

import (
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

func observe(t testing.TB, h *machine.Host, hints ...machine.Hint) *node.Host {
	t.Helper()
	l, err := ReadLayout(t.Context(), h)
	Must(t, err)
	found, err := l.Directories(true, machine.Hinted(hints))
	return &node.Host{AllocDir: found.AllocDir, Directories: found.List, Sources: node.HostReadings{Directories: machine.ReadingOf(err)}}
}
