//go:build !linux

package fsutil

// LockDir locks nothing: only on Linux is a directory ever deleted.
func LockDir(string) (unlock func(), err error) { return func() {}, nil }
