package main

import (
	"os"
	"syscall"
	"testing"
)

// A pipe stands in for a file of a process that waits for a dead mount.
func TestAStuckProcessCostsNoFix(t *testing.T) {
	for file, args := range map[string][]string{"cmdline": {"prestart"}, "environ": {"repair", "--yes"}} {
		t.Run(args[0], func(t *testing.T) {
			b := newBench(t, "demo")
			b.write(b.path("proc/4242/stat"), "4242 (du) D 1 4242 4242 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 500 0 0\n")
			b.write(b.path("proc/4242/cgroup"), "0::/system.slice/backup.service\n")
			pipe := b.path("proc/4242", file)
			must(t, syscall.Mkfifo(pipe, 0o600))
			t.Cleanup(func() {
				end, err := os.OpenFile(pipe, os.O_RDWR, 0)
				must(t, err)
				must(t, end.Close())
			})
			b.run("scan").exits(1, "cni.stale-reservation")
			b.run(args...).exits(0)
			// A read that hangs would stop a fake clock. On the real one, a busy machine can use up prestart's budget.
			for tries := 1; args[0] == "prestart" && tries < 10 && b.run("scan").code != 0; tries++ {
				b.run(args...).exits(0)
			}
			b.run("scan").exits(0)
		})
	}
}
