//go:build !linux

package processes

func pidIsFree(int) bool { return false }
