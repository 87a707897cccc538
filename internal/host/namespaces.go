package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type namespace struct {
	Namespace
	// identity is what its occupants' ns/net links read; empty for a plain file.
	identity string
}

func (h *Host) readNamedNamespaces(hints []Hint) ([]namespace, Source) {
	var trouble problems
	var wanted []namespace
	dirs := h.distinctDirs([]string{h.path("/var/run/netns"), h.path("/run/netns")}, &trouble)
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		trouble.addUnlessMissing(err)
		for _, entry := range entries {
			if IsAllocID(entry.Name()) {
				wanted = append(wanted, namespace{Namespace: Namespace{AllocID: entry.Name(), Path: filepath.Join(dir, entry.Name())}})
			}
		}
	}
	for _, hint := range hints {
		switch dir := filepath.Dir(h.rooted(hint.NetNS)); {
		case hint.NetNS == "":
		case filepath.Base(hint.NetNS) == hint.AllocID && (dir == h.path("/var/run/netns") || dir == h.path("/run/netns")):
		case strings.HasPrefix(hint.NetNS, "/proc/"):
			// It names a PID, which may be anyone's by now.
		default:
			wanted = append(wanted, namespace{Namespace: Namespace{AllocID: hint.AllocID, Path: h.rooted(hint.NetNS)}})
		}
	}
	return h.readNamespaces(wanted, &trouble), sourceOf(trouble.err())
}

// readSandboxes reads the namespaces of the pause containers that are not known yet.
func (h *Host) readSandboxes(containers []Container, known []namespace) ([]namespace, Source) {
	var trouble problems
	var wanted []namespace
	for _, c := range containers {
		if c.Pause && c.SandboxKey != "" && !slices.ContainsFunc(known, c.hasSandbox) {
			wanted = append(wanted, namespace{Namespace: Namespace{AllocID: c.AllocID, Path: c.SandboxKey}})
		}
	}
	return h.readNamespaces(wanted, &trouble), sourceOf(trouble.err())
}

func (c Container) hasSandbox(ns namespace) bool {
	return c.Pause && c.AllocID == ns.AllocID && c.SandboxKey == ns.Path
}

func mergeNamespaces(named, sandboxes []namespace, containers []Container) []namespace {
	all := slices.Concat(named, sandboxes)
	for _, c := range containers {
		if i := slices.IndexFunc(all, c.hasSandbox); i >= 0 {
			all[i].ContainerID = c.ID
		}
	}
	return all
}

func (h *Host) readNamespaces(wanted []namespace, trouble *problems) []namespace {
	missing := make([]bool, len(wanted))
	each(len(wanted), func(i int) {
		ns := &wanted[i]
		var err error
		if h.live() {
			err = ns.enter()
		} else {
			_, err = os.Lstat(ns.Path)
		}
		if missing[i] = errors.Is(err, fs.ErrNotExist); err != nil && !missing[i] {
			ns.Unreadable = err.Error()
			trouble.add(err)
		}
	})
	var found []namespace
	for i, ns := range wanted {
		// Docker unmounts a sandbox first and collects its file later, by itself.
		dockersLeftover := !ns.Mounted && ns.Unreadable == "" && filepath.Base(ns.Path) != ns.AllocID
		if !missing[i] && !dockersLeftover {
			found = append(found, ns)
		}
	}
	return found
}

// RemoveNamespace disconnects a namespace and removes its file, unless it is occupied (ErrChanged).
// A pause container's sandbox is refused while it is mounted: it goes with RemoveContainer.
func (h *Host) RemoveNamespace(ns Namespace) error {
	if present, err := exists(ns.Path); !present {
		return err
	}
	if !IsAllocID(ns.AllocID) || filepath.Base(ns.Path) != ns.AllocID {
		if identity, err := namespaceIdentity(ns.Path); err == nil && identity == "" {
			return nil // its container is gone, and Docker will collect the file
		}
		return fmt.Errorf("%s is not a namespace that Nomad made for allocation %q", ns.Path, ns.AllocID)
	}
	// Nomad mounts over a leftover, so there can be several.
	for h.live() {
		identity, err := namespaceIdentity(ns.Path)
		if err != nil {
			return err
		}
		if identity == "" {
			break
		}
		if !ns.Mounted {
			return fmt.Errorf("%s has become a namespace: %w", ns.Path, ErrChanged)
		}
		if err := h.checkVacant(ns.Path, identity); err != nil {
			return err
		}
		if err := unmountNamespace(ns.Path); err != nil {
			return err
		}
	}
	return removeFile(ns.Path)
}

func (h *Host) checkVacant(path, identity string) error {
	procs, _, err := h.scan(func(p *proc) { p.netns = p.link("ns/net") })
	for _, p := range procs {
		if p.netns == identity {
			return fmt.Errorf("process %d (%q) is in %s: %w", p.pid, p.comm, path, ErrChanged)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot tell whether %s is in use: %w", path, err)
	}
	return nil
}
