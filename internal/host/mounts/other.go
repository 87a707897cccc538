//go:build !linux

package mounts

import (
	"io"
	"os"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Parse needs Linux.
func Parse(io.Reader) (Table, error) { return nil, machine.ErrUnavailable }

func unmount(Entry) (bool, error) { return false, machine.ErrUnavailable }

func makePrivate(Entry) (bool, error) { return false, machine.ErrUnavailable }

func rmdir(path string) error { return os.Remove(path) }

func ownedByRoot(string) bool { return false }

func bornAt(string) time.Time { return time.Time{} }

func isStale(string) bool { return false }

func eraseSecrets(string) error { return machine.ErrUnavailable }

// MountShared needs Linux.
func MountShared(node.TaskDir) error { return machine.ErrUnavailable }

// MountSecrets needs Linux.
func MountSecrets(node.SecretsMount) error { return machine.ErrUnavailable }
