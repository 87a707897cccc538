//go:build !linux

package namespaces

import (
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

func enter(*node.Namespace) error { return machine.ErrUnavailable }

func survey(map[string][]string, []node.Namespace) ([]node.Namespace, error) {
	return nil, machine.ErrUnavailable
}

// ReadOwn has nothing to read here.
func ReadOwn() ([]node.Link, error) { return nil, machine.ErrUnavailable }

func namespaceIdentity(string) (string, error) { return "", machine.ErrUnavailable }

func unmountNamespace(string) error { return machine.ErrUnavailable }
