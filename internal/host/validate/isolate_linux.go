package validate

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// isolate has a command run with the rights of process asPID, and end together with its children.
// An agent's user may be able to replace its program, which root must then not run.
func isolate(cmd *exec.Cmd, asPID int) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if asPID == 0 {
		return nil
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", asPID))
	if err != nil {
		return err
	}
	ids := map[string][]uint32{}
	var ambient uint64
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(line, ":")
		if name == "CapAmb" {
			ambient, _ = strconv.ParseUint(strings.TrimSpace(value), 16, 64)
		}
		for field := range strings.FieldsSeq(value) {
			if id, err := strconv.ParseUint(field, 10, 32); err == nil {
				ids[name] = append(ids[name], uint32(id))
			}
		}
	}
	switch {
	case len(ids["Uid"]) == 0 || len(ids["Gid"]) == 0:
		return fmt.Errorf("the user of PID %d is not known", asPID)
	case int(ids["Uid"][0]) == os.Getuid():
		return nil
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: ids["Uid"][0], Gid: ids["Gid"][0], Groups: ids["Groups"]}
	for capability := range uintptr(64) {
		if ambient&(1<<capability) != 0 {
			cmd.SysProcAttr.AmbientCaps = append(cmd.SysProcAttr.AmbientCaps, capability)
		}
	}
	return nil
}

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
