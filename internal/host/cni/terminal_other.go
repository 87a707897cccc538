//go:build !linux

package cni

func holdTerminalSignals() (release func()) { return func() {} }
