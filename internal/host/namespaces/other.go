//go:build !linux

package namespaces

import (
	"github.com/statedoctor/statedoctor/internal/host/machine"
)

func (*Found) enter() error { return machine.ErrUnavailable }

func namespaceIdentity(string) (string, error) { return "", machine.ErrUnavailable }

func unmountNamespace(string) error { return machine.ErrUnavailable }
