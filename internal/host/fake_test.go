package host

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const (
	idA = "11111111-2222-3333-4444-555555555555"
	idB = "bbbbbbbb-2222-3333-4444-555555555555"
)

var podmanID = strings.Repeat("ab", 32)

func fakeHost(t testing.TB) *Host {
	root := t.TempDir()
	return &Host{
		Root:           root,
		AllocDir:       root + "/data/alloc",
		AllocMountsDir: root + "/alloc_mounts",
		StateDir:       root + "/data/client",
		CNIConfigDir:   root + "/opt/cni/config",
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mkdir(t testing.TB, paths ...string) {
	t.Helper()
	for _, path := range paths {
		must(t, os.MkdirAll(path, 0o755))
	}
}

func write(t testing.TB, path, content string) {
	t.Helper()
	mkdir(t, filepath.Dir(path))
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

func symlink(t testing.TB, target, path string) {
	t.Helper()
	mkdir(t, filepath.Dir(path))
	must(t, os.Symlink(target, path))
}

func equal[T any](t testing.TB, got, want T, options ...cmp.Option) {
	t.Helper()
	options = append(options, cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}, netip.AddrPort{}))
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func wantError(t testing.TB, got, want error) {
	t.Helper()
	equal(t, got, want, cmpopts.EquateErrors())
}

// listTree names everything under root with its size and time.
func listTree(t testing.TB, root string) (list []string) {
	t.Helper()
	must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			list = append(list, fmt.Sprint(path, info.Mode(), info.Size(), info.ModTime()))
		}
		return err
	}))
	return list
}

// fakeProc is a process in a fake /proc. Its start time is its PID.
type fakeProc struct {
	pid, parent, session, threads int
	comm, state                   string
	args, env                     []string
	files, links                  map[string]string
}

func (p fakeProc) create(t testing.TB, h *Host) {
	t.Helper()
	dir := fmt.Sprintf("%s/proc/%d/", h.Root, p.pid)
	if p.state == "" {
		p.state = "S"
	}
	write(t, dir+"stat", fmt.Sprintf("%d (%s) %s %d 0 %d 0 -1 4194560 0 0 0 0 0 0 0 0 20 0 %d 0 %d 0 0\n",
		p.pid, p.comm, p.state, p.parent, p.session, max(p.threads, 1), p.pid))
	write(t, dir+"cmdline", strings.Join(p.args, "\x00")+"\x00")
	write(t, dir+"environ", strings.Join(p.env, "\x00")+"\x00")
	for name, content := range p.files {
		write(t, dir+name, content)
	}
	for name, target := range p.links {
		symlink(t, target, dir+name)
	}
}
