package processes

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/sourcegraph/conc"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// proc is one process, as /proc showed it.
type proc struct {
	// dir is its directory, or a live thread's if the first thread has exited.
	dir               string
	pid, parent       int
	group, session    int
	comm              string
	startTicks        uint64
	kernel, suspended bool
	// blocked says that it is in an uninterruptible wait.
	blocked   bool
	oneThread bool

	// err is the first thing that could not be read, and stuck the first that did not answer in time.
	err, stuck error

	netns       string
	cgroups     string
	cgroupsRead bool
	// role is what its command line says that it is; RoleTask if that says nothing.
	role   node.Role
	plugin node.Plugin
	logs   node.LogFaults
	limits node.LimitFaults
	// listens and mayListen are as in [node.Process].
	listens, mayListen bool
	// cores are those that its environment says are reserved for it.
	cores string
	// links are the targets of its descriptors, once they have been read.
	links   []string
	ties    []tie
	agent   *Agent
	runtime bool
	// shimOf is the ID of the container that it keeps alive, if any.
	shimOf string
	// contained is the allocation in whose container it runs, if any.
	contained string
}

// gone reports whether err only means that a process, or its open file, went away.
func gone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH)
}

func newProc(h *machine.Host, pid int) *proc {
	return &proc{dir: h.Path("/proc") + "/" + strconv.Itoa(pid), pid: pid, role: node.RoleTask}
}

// readProc returns nil for a process that has exited, whether or not it has been reaped.
func readProc(h *machine.Host, pid int) (*proc, error) {
	p := newProc(h, pid)
	stat, err := readWithin(p.dir+"/stat", 4096, readTimeout)
	if gone(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// The name may hold spaces and parentheses.
	open, shut := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[shut+1:]))
	const state, parent, group, session, flags, threads, startTime = 0, 1, 2, 3, 6, 17, 19
	if open < 0 || shut < open || len(fields) <= startTime {
		return nil, fmt.Errorf("%s/stat is malformed", p.dir)
	}
	var malformed error
	number := func(i int) int64 {
		n, err := strconv.ParseInt(fields[i], 10, 64)
		malformed = errors.Join(malformed, err)
		return n
	}
	const kernelThread = 0x00200000
	p.comm = string(stat[open+1 : shut])
	p.parent, p.session, p.startTicks = int(number(parent)), int(number(session)), uint64(number(startTime))
	p.kernel, p.suspended, p.blocked = number(flags)&kernelThread != 0, fields[state] == "T", fields[state] == "D"
	p.group, p.oneThread = int(number(group)), number(threads) == 1
	if malformed != nil {
		return nil, fmt.Errorf("%s/stat: %w", p.dir, malformed)
	}
	if fields[state] != "Z" && fields[state] != "X" {
		return p, nil
	}
	// A process whose first thread has exited shows as a zombie while the others run on.
	if !p.oneThread {
		for _, thread := range p.list("task") {
			if thread != strconv.Itoa(pid) {
				p.dir += "/task/" + thread
				return p, nil
			}
		}
	}
	return nil, p.err
}

func (p *proc) note(err error) {
	if errors.Is(err, errStuck) {
		p.stuck = cmp.Or(p.stuck, err)
	} else if !gone(err) {
		p.err = cmp.Or(p.err, err)
	}
}

// maxProcFile is more than the kernel lets a command line and an environment hold together.
const maxProcFile = 8 << 20

func (p *proc) read(name string) []byte {
	content, _ := p.tryRead(name)
	return content
}

// tryRead is read that reports whether the file answered in time.
func (p *proc) tryRead(name string) (content []byte, answered bool) {
	wait := readTimeout
	if p.blocked || p.stuck != nil {
		wait = blockedReadTimeout
	}
	content, err := readWithin(p.dir+"/"+name, maxProcFile, wait)
	p.note(err)
	return content, !errors.Is(err, errStuck)
}

// deletedMark ends the target of a link to a file that has been deleted.
const deletedMark = " (deleted)"

func (p *proc) link(name string) string { return strings.TrimSuffix(p.markedLink(name), deletedMark) }

func (p *proc) markedLink(name string) string {
	target, err := os.Readlink(p.dir + "/" + name)
	p.note(err)
	return target
}

func (p *proc) list(name string) []string {
	names, err := machine.ReadNames(p.dir + "/" + name)
	p.note(err)
	return names
}

func (p *proc) args() []string {
	return strings.Split(strings.TrimRight(string(p.read("cmdline")), "\x00"), "\x00")
}

// descriptors returns the targets of its descriptors, each with its deletedMark. They are read once.
func (p *proc) descriptors() []string {
	if p.links == nil {
		p.links = p.list("fd")
		for i, fd := range p.links {
			p.links[i] = p.markedLink("fd/" + fd)
		}
	}
	return p.links
}

func (p *proc) openFiles() []string {
	files := slices.Clone(p.descriptors())
	for i, file := range files {
		files[i] = strings.TrimSuffix(file, deletedMark)
	}
	return files
}

// scan calls inspect, concurrently, on every live process but the kernel's, and returns all by PID.
// With listed false some process may be missing altogether, not merely unreadable.
func scan(h *machine.Host, inspect func(*proc)) (procs []*proc, listed bool, err error) {
	var unlisted, unreadable machine.Problems
	seen := map[int]bool{}
	// A process that forks and exits during a pass would hide its child, so look again.
	const passes = 3
	for range passes {
		names, err := machine.ReadNames(h.Path("/proc"))
		if h.Root != "" && errors.Is(err, fs.ErrNotExist) {
			return nil, true, nil
		} else if err != nil {
			return nil, false, err
		}
		var pids []int
		for _, name := range names {
			if pid, err := strconv.Atoi(name); err == nil && !seen[pid] {
				pids, seen[pid] = append(pids, pid), true
			}
		}
		if len(pids) == 0 {
			break
		}
		batch := make([]*proc, len(pids))
		finish := func(i int, p *proc) {
			inspect(p)
			if p.err != nil {
				// The files of a process that has just exited answer "permission denied".
				if again, err := readProc(h, p.pid); again == nil && err == nil {
					batch[i] = nil
					return
				}
				unreadable.Add(p.err)
			}
		}
		// One dead mount can block many processes, so those are waited for all at once.
		var blocked conc.WaitGroup
		machine.Each(len(pids), func(i int) {
			p, err := readProc(h, pids[i])
			if errors.Is(err, errStuck) {
				p = newProc(h, pids[i])
				p.stuck, p.blocked, err = err, true, nil
				p.comm = strings.TrimSpace(string(p.read("comm")))
			}
			unlisted.Add(err)
			switch batch[i] = p; {
			case p == nil || p.kernel:
			case p.blocked:
				blocked.Go(func() { finish(i, p) })
			default:
				finish(i, p)
			}
		})
		blocked.Wait()
		procs = append(procs, slices.DeleteFunc(batch, func(p *proc) bool { return p == nil })...)
	}
	if h.Root == "" && !seen[1] {
		unlisted.Add(fmt.Errorf("/proc hides other users' processes, or is not mounted: %w", fs.ErrPermission))
	}
	slices.SortFunc(procs, func(a, b *proc) int { return a.pid - b.pid })
	if err := unlisted.Err(); err != nil {
		return procs, false, err
	}
	return procs, true, unreadable.Err()
}

func readPrefix(path string, limit int) ([]byte, error) {
	// An os.File would cost each of these thousands of files several more calls.
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if errors.Is(err, syscall.EINTR) {
		return readPrefix(path, limit)
	} else if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer func() { _ = syscall.Close(fd) }()
	content := make([]byte, 0, min(limit, 512))
	for len(content) < limit {
		content = slices.Grow(content, 1)
		n, err := syscall.Read(fd, content[len(content):min(cap(content), limit)])
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return content, &fs.PathError{Op: "read", Path: path, Err: err}
		case n == 0:
			return content, nil
		default:
			content = content[:len(content)+n]
		}
	}
	return content, nil
}

// field returns the value of a "Name: value" line.
func field(text []byte, name string) string {
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, name); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
