//go:build unix

package main

import (
	"fmt"
	"io"
	"os"
	"syscall"
)

// isJournal reports whether w is the very stream that systemd connected to its
// journal. The variable alone is not enough: children inherit it.
func isJournal(w io.Writer) bool {
	f, ok := w.(*os.File)
	var stat syscall.Stat_t
	return ok && syscall.Fstat(int(f.Fd()), &stat) == nil && os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}
