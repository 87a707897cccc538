package host

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/node"
)

// on is the Host of a test's machine.
func on(m *machine.Host) *Host {
	m.DataDir = filepath.Dir(m.StateDir)
	return &Host{Host: *m}
}

// furnished is a fake machine with something for each source that can be faked.
func furnished(t *testing.T) *Host {
	h := on(FakeHost(t))
	Mkdir(t, h.AllocDir+"/"+IDA)
	Write(t, h.Root+"/run/netns/"+IDA, "")
	Write(t, h.Root+"/run/cni/nomad/172.26.64.2", IDA)
	Write(t, h.Root+"/proc/7/stat", "7 (sleep) S 1 0 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 7 0 0\n")
	Write(t, h.Root+"/proc/7/environ", "NOMAD_ALLOC_ID="+IDA)
	return h
}

// failed names the sources whose facts cannot be relied on.
func failed(f *node.Host) (names []string) {
	s := f.Sources
	for name, reading := range map[string]node.Reading{
		"processes": s.Processes, "mounts": s.Mounts, "namespaces": s.Namespaces, "cni": s.CNI,
		"docker": s.Docker, "podman": s.Podman, "firewall": s.Firewall, "directories": s.Directories,
	} {
		if !reading.Known() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func TestObserveWritesNothing(t *testing.T) {
	h := furnished(t)
	before := ListTree(t, h.Root)
	f := h.Observe(t.Context(), nil)
	Equal(t, ListTree(t, h.Root), before)
	Equal(t, failed(f), nil)
	Equal(t, []int{len(f.Directories), len(f.Namespaces), len(f.Reservations), len(f.Processes)}, []int{1, 1, 1, 1})
	Equal(t, []node.Disk{f.DataDisk, f.AllocDisk}, []node.Disk{{}, {}})
}

func TestSourceThatPanicsFailsAlone(t *testing.T) {
	for name, read := range map[string]func(*look) (int, error){
		"in its read":  func(*look) (int, error) { panic("boom") },
		"in a worker":  func(*look) (int, error) { machine.Each(8, func(int) { panic("boom") }); return 0, nil },
		"in its store": func(*look) (int, error) { return 0, nil },
	} {
		t.Run(name, func(t *testing.T) {
			for i, s := range sources {
				if s.name == "" {
					continue
				}
				broken, p := slices.Clone(sources), newPart(read)
				broken[i] = source{s.name, parts{p}, func(l *look, _ *node.Host) error {
					if _, err := p.get(l); err != nil {
						return err
					}
					panic("boom")
				}}
				f := furnished(t).observe(t.Context(), nil, broken)
				Equal(t, failed(f), []string{s.name})
				Equal(t, strings.Contains(fmt.Sprint(f.Sources), "failed internal error: boom report"), true)
			}
		})
	}
}

func TestZeroHostCanUndo(t *testing.T) {
	h, dir := &Host{}, t.TempDir()
	r := node.Reservation{Dir: dir, IP: netip.MustParseAddr("172.26.64.2"), Owner: IDA}
	Must(t, h.Reserve(t.Context(), r))
	saved, err := fsutil.ReadSmall(r.Path())
	Must(t, err)
	Must(t, os.Remove(r.Path()))
	Must(t, h.RestoreReservation(t.Context(), saved))
	Must(t, h.MoveBack(node.Directory{Path: dir + "/back"}, r.Path()))
	content, err := os.ReadFile(dir + "/back")
	Must(t, err)
	Equal(t, string(content), IDA)
}

func TestAgentsSaysThatItsLookWasIncomplete(t *testing.T) {
	h := furnished(t)
	_, err := processes.Agents(&h.Host)
	Must(t, err)
	Mkdir(t, h.Root+"/proc/7/cmdline")
	_, err = processes.Agents(&h.Host)
	WantError(t, err, processes.ErrIncomplete)
	Equal(t, errors.Is(err, machine.ErrUnavailable), false)
}
