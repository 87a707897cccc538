//go:build !linux

package cni

import "os/exec"

func detach(*exec.Cmd) {}

func holdTerminalSignals() (release func()) { return func() {} }
