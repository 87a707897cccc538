package mounts

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const hostMounts = "/proc/1/ns/mnt"

// inHostMounts does work in the mount namespace of process 1. A unit with PrivateMounts, PrivateTmp or
// ProtectSystem gives each of its commands a copy of that, so a mount made in ExecStartPre's own would end with it.
func inHostMounts(work func() error) error {
	mine, _ := os.Readlink("/proc/thread-self/ns/mnt")
	if theirs, err := os.Readlink(hostMounts); err != nil || mine == theirs {
		// Where process 1 is hidden, the checks do not run.
		return work()
	}
	return onSpareThread(func() error {
		ns, err := os.Open(hostMounts)
		if err != nil {
			return err
		}
		defer ns.Close()
		// A thread that shares its root and working directory with others may not change its mount namespace.
		if err = unix.Unshare(unix.CLONE_FS); err == nil {
			err = unix.Setns(int(ns.Fd()), unix.CLONE_NEWNS)
		}
		if err != nil {
			return fmt.Errorf("the agent would not see a mount made here, and the host's mount namespace cannot be entered: %w", err)
		}
		return work()
	})
}

// onSpareThread does work on a thread that ends with it. That is never the main one, which /proc/self describes.
func onSpareThread(work func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			done <- work()
			return
		}
		defer runtime.UnlockOSThread()
		done <- onSpareThread(work)
	}()
	return <-done
}
