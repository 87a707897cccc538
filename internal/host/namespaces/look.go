package namespaces

import "github.com/statedoctor/statedoctor/internal/node"

// Look reads the interfaces of the namespace at path.
func Look(path string) (node.Namespace, error) {
	ns := node.Namespace{Path: path}
	err := enter(&ns)
	return ns, err
}
