// Package hosttest makes machines for the tests of package host and those below it: a fake one in a
// directory and, with the e2e tag, a real one in namespaces of its own.
package hosttest

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/statedoctor/statedoctor/internal/host/machine"
)

// Two allocation IDs.
const (
	IDA = "11111111-2222-3333-4444-555555555555"
	IDB = "bbbbbbbb-2222-3333-4444-555555555555"
)

// PodmanID is the ID of another runtime's container.
var PodmanID = strings.Repeat("ab", 32)

// FakeHost is a machine in a temporary directory.
func FakeHost(t testing.TB) *machine.Host {
	root := t.TempDir()
	return &machine.Host{
		Root:           root,
		AllocDir:       root + "/data/alloc",
		AllocMountsDir: root + "/alloc_mounts",
		StateDir:       root + "/data/client",
		CNIConfigDir:   root + "/opt/cni/config",
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for a condition.
func Eventually(t *testing.T, condition func() bool) {
	t.Helper()
	Must(t, machine.Poll(t.Context(), 30*time.Second, func() (bool, error) { return condition(), nil }))
}

// Mkdir makes directories and their parents.
func Mkdir(t testing.TB, paths ...string) {
	t.Helper()
	for _, path := range paths {
		Must(t, os.MkdirAll(path, 0o755))
	}
}

// Write makes a file and its parents.
func Write(t testing.TB, path, content string) {
	t.Helper()
	Mkdir(t, filepath.Dir(path))
	Must(t, os.WriteFile(path, []byte(content), 0o644))
}

// Symlink makes a link and its parents.
func Symlink(t testing.TB, target, path string) {
	t.Helper()
	Mkdir(t, filepath.Dir(path))
	Must(t, os.Symlink(target, path))
}

// Equal reports how got differs from want.
func Equal[T any](t testing.TB, got, want T, options ...cmp.Option) {
	t.Helper()
	options = append(options, cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}, netip.AddrPort{}))
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// WantError reports an error that does not wrap want.
func WantError(t testing.TB, got, want error) {
	t.Helper()
	Equal(t, got, want, cmpopts.EquateErrors())
}

// ListTree names everything under root with its size and time.
func ListTree(t testing.TB, root string) (list []string) {
	t.Helper()
	Must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			list = append(list, fmt.Sprint(path, info.Mode(), info.Size(), info.ModTime()))
		}
		return err
	}))
	return list
}
