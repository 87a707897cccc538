package processes

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// tie links a process to an allocation.
type tie struct {
	allocID, task, allocDir string
	by                      node.Clue
	strong                  bool
}

// tie keeps one tie for each allocation: the first strong one, completed by the others.
// A container outranks the rest, since its processes are stopped through its engine.
func (p *proc) tie(t tie) {
	i := slices.IndexFunc(p.ties, func(old tie) bool { return old.allocID == t.allocID })
	if i < 0 {
		p.ties = append(p.ties, t)
		return
	}
	best, other := p.ties[i], t
	if t.strong && (!best.strong || t.by == node.ByContainer) {
		best, other = other, best
	}
	best.task, best.allocDir = cmp.Or(best.task, other.task), cmp.Or(best.allocDir, other.allocDir)
	p.ties[i] = best
}

// inspector finds the clues that a process carries by itself.
type inspector struct {
	*mounts.Layout
	host   *machine.Host
	hinted map[string]bool
	// mountNS is the observer's own mount namespace.
	mountNS string
}

func (in inspector) inspect(p *proc) {
	args := p.args()
	p.runtime = p.isRuntime(args)
	if p.mayBeShim() {
		p.shimOf = containerID.FindString(strings.Join(args, " "))
	}
	p.agent = asAgent(in.host, p, args)
	p.netns = p.link("ns/net")
	cgroups, answered := p.tryRead("cgroup")
	p.cgroups, p.cgroupsRead = string(cgroups), answered

	in.byCommand(p, args)
	in.byCgroup(p)
	in.byEnvironment(p)
	in.byPath(p, "root", node.ByRoot)
	in.byPath(p, "cwd", node.ByCwd)
	in.byPath(p, "fd/1", node.ByOpenFile)
	in.byPath(p, "fd/2", node.ByOpenFile)
	if len(p.ties) == 0 && p.link("ns/mnt") != in.mountNS {
		in.byPivotedRoot(p)
	}
}

// isRuntime knows Docker's engine, and the shims that keep its containers alive without it.
func (p *proc) isRuntime(args []string) bool {
	shim := p.isContainerdShim() && (slices.Contains(args, "moby") || p.stuck != nil)
	return shim || strings.HasPrefix(p.comm, "dockerd") || strings.HasPrefix(p.comm, "docker-containe")
}

var containerID = regexp.MustCompile(`\b[0-9a-f]{64}\b`)

func (p *proc) isContainerdShim() bool { return strings.HasPrefix(p.comm, "containerd-shim") }

// mayBeShim counts any runtime's shim. Before Docker 18.09, a shim's name cannot be told from its daemon's.
func (p *proc) mayBeShim() bool {
	return p.isContainerdShim() || strings.HasPrefix(p.comm, "docker-containe")
}

// logFile matches a task's log file or the pipe that feeds it, after the allocation's directory.
var logFile = regexp.MustCompile(`/([^/]+)/alloc/logs/\.?(.+)\.std(?:out|err)\.(?:fifo|\d+)$`)

// byCommand knows the helpers that the agent starts from its own binary.
func (in inspector) byCommand(p *proc, args []string) {
	switch {
	case len(args) == 3 && args[1] == "executor":
		var config struct{ LogFile string }
		if json.Unmarshal([]byte(args[2]), &config) != nil {
			return
		}
		taskDir := path.Dir(config.LogFile)
		if id := path.Base(path.Dir(taskDir)); uuid.Is(id) {
			p.role = node.RoleExecutor
			p.descriptors() // Read here, side by side with those of other processes.
			p.tie(tie{id, path.Base(taskDir), in.ClientDir(taskDir, id), node.ByCommand, true})
		}
	case len(args) == 2 && (args[1] == "logmon" || args[1] == "docker_logger"):
		// "tail logmon" has the same shape.
		if !isNomad(p, args) {
			return
		}
		p.role = node.RoleLogShipper
		if args[1] == "docker_logger" {
			p.role = node.RoleDockerLogger
		}
		for _, file := range p.openFiles() {
			if m := logFile.FindStringSubmatch(file); m != nil && uuid.Is(m[1]) {
				p.tie(tie{m[1], m[2], in.ClientDir(file, m[1]), node.ByCommand, true})
			}
		}
	}
}

func isNomad(p *proc, args []string) bool {
	return strings.Contains(p.comm, "nomad") || strings.Contains(path.Base(args[0]), "nomad")
}

// byCgroup knows ID.TASK.scope (cgroup v2), ID.TASK (v1, from 1.7) and reserved/ID-TASK
// (v1 cpusets before that). The bare UUID that older releases use under v1 is a random one.
func (in inspector) byCgroup(p *proc) {
	for line := range strings.Lines(p.cgroups) {
		parent := ""
		for name := range strings.SplitSeq(strings.TrimSpace(line), "/") {
			id, rest, _ := uuid.Cut(name)
			if strings.HasPrefix(line, "0::") {
				rest = strings.TrimSuffix(rest, ".scope")
			}
			task, ok := strings.CutPrefix(rest, ".")
			if !ok && parent == "reserved" {
				task, ok = strings.CutPrefix(rest, "-")
			}
			if ok {
				// The parent group can be renamed, and other software uses UUIDs too.
				p.tie(tie{allocID: id, task: task, by: node.ByCgroup, strong: in.hinted[id] || strings.Contains(line, "/nomad")})
			}
			parent = name
		}
	}
}

func (in inspector) byEnvironment(p *proc) {
	var id, task, dir string
	for entry := range bytes.SplitSeq(p.read("environ"), []byte{0}) {
		switch name, value, _ := bytes.Cut(entry, []byte("=")); string(name) {
		case "NOMAD_ALLOC_ID":
			id = string(value)
		case "NOMAD_TASK_NAME":
			task = string(value)
		case "NOMAD_ALLOC_DIR":
			dir = string(value)
		case "NOMAD_CPU_CORES":
			p.cores = string(value)
		}
	}
	if !uuid.Is(id) {
		if id = path.Base(path.Dir(dir)); !uuid.Is(id) {
			return
		}
		p.tie(tie{id, task, in.ClientDir(dir, id), node.ByEnvironment, false})
		return
	}
	// Nomad sets them all. The ID alone may be an operator's variable.
	p.tie(tie{id, task, in.ClientDir(dir, id), node.ByEnvironment, dir != ""})
}

func (in inspector) byPath(p *proc, link string, by node.Clue) {
	target := p.link(link)
	if !strings.HasPrefix(target, "/") {
		return
	}
	if id, task, ok := in.Owner(in.host.Rooted(target)); ok {
		p.tie(tie{id, task, in.host.AllocDir, by, false})
	}
}

// byPivotedRoot finds an isolated task, whose root reads as "/", by where that root was mounted from.
func (in inspector) byPivotedRoot(p *proc) {
	// The root is among the first mounts, and a whole table can be long.
	text, err := readWithin(p.dir+"/mountinfo", 4096, readTimeout)
	if errors.Is(err, errStuck) {
		p.note(err)
	}
	if err != nil {
		return // anyone may read it, so otherwise the process is exiting
	}
	table, err := mounts.Parse(bytes.NewReader(text[:bytes.LastIndexByte(text, '\n')+1]))
	p.note(err)
	if id, task, ok := in.RootOwner(table); ok {
		p.tie(tie{id, task, in.host.AllocDir, node.ByRoot, false})
	}
}

// holdsSocket reports whether p has the named Unix socket open.
func (p *proc) holdsSocket(socket string) bool {
	files := p.openFiles()
	for line := range strings.Lines(string(p.read("net/unix"))) {
		const inode = 6
		rest, named := strings.CutSuffix(strings.TrimSuffix(line, "\n"), " "+socket)
		if !named {
			continue
		}
		if fields := strings.Fields(rest); len(fields) == inode+1 && slices.Contains(files, "socket:["+fields[inode]+"]") {
			return true
		}
	}
	return false
}
