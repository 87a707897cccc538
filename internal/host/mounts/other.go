//go:build !linux

package mounts

import (
	"io"
	"os"

	"github.com/statedoctor/statedoctor/internal/host/machine"
)

// Parse needs Linux.
func Parse(io.Reader) (Table, error) { return nil, machine.ErrUnavailable }

func unmount(Entry) (bool, error) { return false, machine.ErrUnavailable }

func makePrivate(Entry) (bool, error) { return false, machine.ErrUnavailable }

func rmdir(path string) error { return os.Remove(path) }

func ownerOf(os.FileInfo) owner { return owner{-1, -1} }
