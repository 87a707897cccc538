//go:build !linux

package host

import (
	"context"
	"io"
	"io/fs"
	"os"
)

// Away from Linux only a Host with a Root works, and it needs plain files alone.

const openPlain = 0

func fileOwner(fs.FileInfo) (uid, gid int) { return -1, -1 }

func pidIsFree(int) bool { return false }

func rmdir(path string) error { return os.Remove(path) }

func syncDir(string) error { return nil }

func renameNew(from, to string) error { return renameIfFree(from, to) }

func (h *Host) lockReservations(context.Context, string) (unlock func(), err error) {
	if h.Root == "" {
		return nil, ErrUnavailable
	}
	return func() {}, nil
}

// RemoveTree needs Linux to tell where a mount begins.
func RemoveTree(string) error { return ErrUnavailable }

func mountOf(path string) (int, error) {
	_, err := os.Lstat(path)
	return 0, err
}

func parseMounts(io.Reader) (mountTable, error) { return nil, ErrUnavailable }

func unmount(mountEntry) (bool, error) { return false, ErrUnavailable }

func makePrivate(mountEntry) (bool, error) { return false, ErrUnavailable }

func (*namespace) enter() error { return ErrUnavailable }

func namespaceIdentity(string) (string, error) { return "", ErrUnavailable }

func unmountNamespace(string) error { return ErrUnavailable }

func nftTables() ([]table, error) { return nil, ErrUnavailable }

func forgetUDPFlows([]PortForward) {}
