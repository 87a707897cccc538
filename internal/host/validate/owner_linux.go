package validate

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

// asOwner has a command run with no more rights than whoever can change its program has already.
func asOwner(cmd *exec.Cmd, program *os.File) error {
	var stat syscall.Stat_t
	if err := errors.Join(syscall.Fstat(int(program.Fd()), &stat), isolate(cmd, 0)); err != nil {
		return err
	}
	switch {
	case stat.Mode&syscall.S_IWOTH != 0, stat.Mode&syscall.S_IWGRP != 0 && stat.Gid != 0:
		return errors.New("others than its owner can change " + program.Name())
	case stat.Uid != 0 && int(stat.Uid) != os.Getuid():
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}
	}
	return nil
}
