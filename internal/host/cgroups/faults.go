package cgroups

import (
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// group is the cgroup that a process is in for one controller.
type group struct {
	// tree is where the hierarchy is mounted, and names the way from there.
	tree    string
	names   []string
	unified bool
}

// groupOf finds a controller's group in the text of /proc/PID/cgroup.
func groupOf(h *machine.Host, membership, controller string) (g group, found bool) {
	for line := range strings.Lines(membership) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, name, _ := strings.Cut(rest, ":")
		names := strings.Split(name, "/")
		// A group outside this cgroup namespace starts with "..".
		if slices.Contains(strings.Split(controllers, ","), controller) {
			return group{tree: h.Path(top + "/" + controller), names: names}, !slices.Contains(names, "..")
		} else if controllers == "" && name != "" {
			g, found = group{h.Path(top), names, true}, !slices.Contains(names, "..")
		}
	}
	return g, found
}

// read returns a file of the group that the first depth names lead to, or "" if it cannot be read.
func (g group) read(depth int, inV1, inV2 string) string {
	name := inV1
	if g.unified {
		name = inV2
	}
	f, err := os.Open(path.Join(g.tree, path.Join(g.names[:depth]...), name))
	if err != nil {
		return ""
	}
	defer f.Close()
	content, _ := io.ReadAll(io.LimitReader(f, 4096))
	return strings.TrimSpace(string(content))
}

var containerID = regexp.MustCompile(`[0-9a-f]{64}`)

// ownDepth counts the names down to the innermost group of a task or a container. It is 0 if there is none.
func (g group) ownDepth() int {
	for i, name := range slices.Backward(g.names) {
		if _, _, ok := uuid.Cut(name); ok || containerID.MatchString(name) {
			return i + 1
		}
	}
	return 0
}

// isOldLayout knows a bare UUID in version 1, and in version 2 a scope that is in neither of the two partitions.
func (g group) isOldLayout() bool {
	depth := g.ownDepth()
	if depth == 0 || !g.unified {
		return depth > 0 && uuid.Is(g.names[depth-1])
	}
	return !slices.Contains(g.names, "share.slice") && !slices.Contains(g.names, "reserve.slice")
}

// Faults judges the cgroups of a task's first process. membership is the text of its /proc/PID/cgroup, and cores
// the list of those that are reserved for it. What cannot be read is no fault.
func Faults(h *machine.Host, membership, cores string) (faults node.LimitFaults) {
	freezer, found := groupOf(h, membership, "freezer")
	if found {
		state := freezer.read(len(freezer.names), "freezer.state", "cgroup.events")
		faults.Frozen = state == "FROZEN" || strings.Contains(state, "frozen 1")
	}
	if memory, found := groupOf(h, membership, "memory"); found && memory.countsMemory() {
		if faults.Outside = memory.ownDepth() == 0; !faults.Outside {
			faults.Unlimited = memory.isUnlimited()
		}
		faults.OldLayout = (faults.Outside || faults.Unlimited) && freezer.isOldLayout()
	}
	if cpuset, found := groupOf(h, membership, "cpuset"); found && cores != "" {
		if usable := cpuset.read(len(cpuset.names), "cpuset.effective_cpus", "cpuset.cpus.effective"); usable != "" {
			faults.LacksCores = !covers(usable, cores)
		}
	}
	return faults
}

// countsMemory is false where the kernel has the controller turned off.
func (g group) countsMemory() bool {
	return !g.unified || slices.Contains(strings.Fields(g.read(0, "", "cgroup.controllers")), "memory")
}

// isUnlimited looks from the task's own group down to the process's, as a runtime may set the limit on either.
func (g group) isUnlimited() (unlimited bool) {
	// Version 1 shows no limit as the largest multiple of the page size.
	const noLimit = 1 << 62
	for depth := g.ownDepth(); depth <= len(g.names); depth++ {
		limit := g.read(depth, "memory.limit_in_bytes", "memory.max")
		if bytes, err := strconv.ParseUint(limit, 10, 64); err == nil && bytes < noLimit {
			return false
		}
		unlimited = unlimited || limit != ""
	}
	return unlimited
}

// covers reports whether one list of cores, such as "0-3,8", has all of another. The kernel joins ranges that touch.
func covers(usable, wanted string) bool {
	have := ranges(usable)
	for _, want := range ranges(wanted) {
		if !slices.ContainsFunc(have, func(r [2]int) bool { return r[0] <= want[0] && want[1] <= r[1] }) {
			return false
		}
	}
	return true
}

func ranges(list string) (found [][2]int) {
	for part := range strings.SplitSeq(list, ",") {
		ends := strings.Split(part, "-")
		first, err := strconv.Atoi(ends[0])
		if last, lastErr := strconv.Atoi(ends[len(ends)-1]); err == nil && lastErr == nil {
			found = append(found, [2]int{first, last})
		}
	}
	return found
}
