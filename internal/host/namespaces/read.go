// Package namespaces reads the host's network namespaces, and removes those of allocations.
package namespaces

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// ReadNamed reads the namespaces that are named after an allocation, or that a hint names.
func ReadNamed(h *machine.Host, hints []machine.Hint) ([]node.Namespace, error) {
	var trouble machine.Problems
	var wanted []node.Namespace
	dirs := h.DistinctDirs([]string{h.Path("/var/run/netns"), h.Path("/run/netns")}, &trouble)
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		trouble.AddUnlessMissing(err)
		for _, entry := range entries {
			if uuid.Is(entry.Name()) {
				wanted = append(wanted, node.Namespace{AllocID: entry.Name(), Path: filepath.Join(dir, entry.Name())})
			}
		}
	}
	for _, hint := range hints {
		switch dir := filepath.Dir(h.Rooted(hint.NetNS)); {
		case hint.NetNS == "":
		case filepath.Base(hint.NetNS) == hint.AllocID && (dir == h.Path("/var/run/netns") || dir == h.Path("/run/netns")):
		case strings.HasPrefix(hint.NetNS, "/proc/"):
			// It names a PID, which may be anyone's by now.
		default:
			wanted = append(wanted, node.Namespace{AllocID: hint.AllocID, Path: h.Rooted(hint.NetNS)})
		}
	}
	return readNamespaces(h, wanted, &trouble), trouble.Err()
}

// sandbox names a pause container's namespace.
type sandbox struct{ allocID, path string }

// ReadSandboxes reads the namespaces of the pause containers that are not known yet.
func ReadSandboxes(h *machine.Host, containers []node.Container, known []node.Namespace) ([]node.Namespace, error) {
	seen := make(map[sandbox]bool, len(known))
	for _, ns := range known {
		seen[sandbox{ns.AllocID, ns.Path}] = true
	}
	var trouble machine.Problems
	var wanted []node.Namespace
	for _, c := range containers {
		if c.Pause && c.SandboxKey != "" && !seen[sandbox{c.AllocID, c.SandboxKey}] {
			wanted = append(wanted, node.Namespace{AllocID: c.AllocID, Path: c.SandboxKey})
		}
	}
	return readNamespaces(h, wanted, &trouble), trouble.Err()
}

// NotePauses gives each namespace its pause container.
func NotePauses(list []node.Namespace, containers []node.Container) {
	pauses := map[sandbox]string{}
	for _, c := range containers {
		if c.Pause {
			pauses[sandbox{c.AllocID, c.SandboxKey}] = c.ID
		}
	}
	for i, ns := range list {
		list[i].ContainerID = pauses[sandbox{ns.AllocID, ns.Path}]
	}
}

// isNoNamespace reports whether an error of open says that the path is a link, a socket or beneath a file.
func isNoNamespace(err error) bool {
	return errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENXIO) || errors.Is(err, syscall.ENOTDIR)
}

func readNamespaces(h *machine.Host, wanted []node.Namespace, trouble *machine.Problems) []node.Namespace {
	missing, failures := make([]bool, len(wanted)), make([]error, len(wanted))
	machine.Each(len(wanted), func(i int) {
		ns := &wanted[i]
		var err error
		if h.Live() {
			err = enter(ns)
		} else {
			_, err = os.Lstat(ns.Path)
		}
		if missing[i] = errors.Is(err, fs.ErrNotExist); err != nil && !missing[i] {
			ns.Unreadable, failures[i] = err.Error(), err
		}
	})
	// One that cannot be read fails the source only if the cause may be this process's, and so hide others.
	entered := slices.ContainsFunc(wanted, func(ns node.Namespace) bool { return ns.Mounted && ns.Unreadable == "" })
	var found []node.Namespace
	for i, ns := range wanted {
		if !isNoNamespace(failures[i]) && (!ns.Mounted || !entered) {
			trouble.Add(failures[i])
		}
		// Docker unmounts a sandbox first and collects its file later, by itself.
		dockersLeftover := !ns.Mounted && ns.Unreadable == "" && filepath.Base(ns.Path) != ns.AllocID
		if !missing[i] && !dockersLeftover {
			found = append(found, ns)
		}
	}
	return found
}

// Look reads the interfaces of the namespace at path.
func Look(path string) (node.Namespace, error) {
	ns := node.Namespace{Path: path}
	err := enter(&ns)
	return ns, err
}
