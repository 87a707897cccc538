package mounts

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// This file is the part of an audit that is about mounts. Two paths are compared by what the mount
// tables say that they lead to, so neither is entered.

func (t *taskAudit) driver() node.Driver { return node.DriverNamed(t.Driver) }

func (t *taskAudit) inContainer() bool { return t.driver().Runtime != node.InExecutor }

// onHost is where one of the task's folders is on the host.
func (t *taskAudit) onHost(folder string) string {
	if _, shared := machine.Beneath(node.FolderShared, folder); shared {
		return path.Join(t.allocDir, folder)
	}
	return path.Join(t.dir, folder)
}

// ownView is nil for a task that has changed its root since, or whose process is a sandbox's, as with gVisor.
func (t *taskAudit) ownView() *view {
	if !t.driver().Chroot && !t.inContainer() {
		return nil
	}
	v := readView(t.PID)
	if v == nil {
		return nil
	}
	isFrom := func(folder string) bool {
		m := v.mountedAt(path.Join("/", folder))
		return m != nil && (m.from == t.agent.locate(t.onHost(folder)) || strings.Contains(m.from.path, t.Alloc.ID))
	}
	_, deeper := t.agent.locate(t.dir).holds(v.top.from)
	if t.inContainer() && (isFrom(node.FolderShared) || isFrom(node.FolderLocal)) ||
		!t.inContainer() && isFrom(node.FolderTask) && (!deeper || v.top.from == t.agent.locate(t.dir)) {
		return v
	}
	return nil
}

// compare says how what the task has at a path differs from its source on the host. It also returns the task's mount, if any.
func (t *taskAudit) compare(inTask string, source location) (*Entry, node.Lapse) {
	m := t.own.mountedAt(inTask)
	if m == nil {
		// A symlink in the task's image may have led the mount elsewhere.
		if m = t.own.mountFrom(source); m == nil {
			return nil, node.NotInTask
		}
	}
	switch t.judged[m] = true; {
	case m.deleted:
		return m, node.Deleted
	case m.from != source:
		return m, node.Detached
	}
	return m, ""
}

func (t *taskAudit) hasVolumeAt(inTask string) bool {
	return slices.ContainsFunc(t.Handle.Mounts, func(b boltstate.Bind) bool { return path.Join("/", b.TaskPath) == inTask })
}

// ownMounts is about the mounts that every task gets.
func (t *taskAudit) ownMounts() {
	// An agent that is not root makes no mounts.
	byRoot := ownedByRoot(t.agent.root + t.allocDir)
	if t.own != nil {
		t.mountsInTask(byRoot)
	}
	if !byRoot {
		return
	}
	t.tmpfs(node.FolderSecrets)
	// Only the Vault token is kept there.
	if t.HasVault {
		t.tmpfs(node.FolderPrivate)
	}
	if t.own != nil && t.driver().Chroot && t.agent.locate(path.Join(t.dir, sharedDir)) != t.agent.locate(t.onHost(node.FolderShared)) {
		t.lose(node.AssetFolder, node.FolderShared, node.NotOnHost)
	}
}

func (t *taskAudit) mountsInTask(byRoot bool) {
	folders, system := []string{node.FolderTask, node.FolderShared, node.FolderSecrets}, []string{"/proc", "/dev"}
	if t.inContainer() {
		folders[0] = node.FolderLocal
	}
	if t.driver().Runtime == node.InDocker {
		system = append(system, "/etc/hosts", "/etc/resolv.conf")
	}
	for _, folder := range folders {
		inTask, onHost := path.Join("/", folder), t.onHost(folder)
		if t.hasVolumeAt(inTask) || t.own.mountedAt(inTask) == nil && t.own.locate(inTask) == t.agent.locate(onHost) {
			continue
		}
		_, how := t.compare(inTask, t.agent.locate(onHost))
		if how == node.Detached && folder == node.FolderSecrets && byRoot && t.agent.mountedAt(onHost) == nil {
			how = node.NotOnHost
		}
		t.lose(node.AssetFolder, folder, how)
	}
	for _, point := range system {
		if t.own.mountedAt(point) == nil {
			t.lose(node.AssetSystemMount, point, node.NotInTask)
		}
	}
}

// tmpfs is about a folder that should be in memory.
func (t *taskAudit) tmpfs(folder string) {
	name := t.onHost(folder)
	m := t.agent.mountedAt(name)
	// A task with no root of its own has the mounts of its executor, which an agent with a namespace of its own does not.
	if executor := t.viewOf(t.Executor); executor != nil && executor != t.agent && t.own == nil && folder == node.FolderSecrets {
		if its := executor.mountedAt(name); its != nil && m == nil {
			t.lose(node.AssetFolder, folder, node.NotOnHost)
		} else if its != nil && its.from != m.from {
			t.lose(node.AssetFolder, folder, node.Detached)
		}
	}
	if m == nil {
		// A task of Nomad before 1.6 has no private folder.
		if _, err := t.agent.below(t.dir, folder); err == nil || folder == node.FolderSecrets {
			t.lose(node.AssetFolder, folder, node.Unmounted)
		}
		return
	}
	// The task itself may have deleted the marker.
	if _, err := t.agent.below(name, tmpfsMarker); isMissing(err) && (m.fsType != "tmpfs" || t.bornSinceStart(name)) {
		t.lose(node.AssetFolder, folder, node.Replaced)
	}
}

func (t *taskAudit) isCSIVolume(onHost string) bool {
	return strings.Contains(onHost, "/per-alloc/"+t.Alloc.ID+"/")
}

// volumes is about what the agent had the driver mount: volumes, a CSI plugin's folders, and what a device plugin asks for.
func (t *taskAudit) volumes() {
	for _, b := range t.Handle.Mounts {
		switch inTask := path.Join("/", b.TaskPath); {
		case !path.IsAbs(b.HostPath):
		case inTask == "/etc/resolv.conf":
			// The file on the host is written afresh for each start.
			if t.own != nil && t.own.mountedAt(inTask) == nil && t.own.mountFrom(t.agent.locate(b.HostPath)) == nil && t.isPlainFile(inTask) {
				t.lose(node.AssetSystemMount, inTask, node.NotInTask)
			}
		case t.isCSIVolume(b.HostPath):
			t.volume(node.AssetCSIVolume, b.HostPath, inTask)
		default:
			t.volume(node.AssetVolume, b.HostPath, inTask)
		}
	}
	for _, device := range t.Handle.Devices {
		if _, _, err := t.agent.resolve(device.HostPath); path.IsAbs(device.HostPath) && isMissing(err) {
			t.lose(node.AssetDevice, device.HostPath, node.Missing)
		}
	}
}

// isPlainFile reports whether a path of the task is no symlink, which would have led a mount elsewhere.
func (t *taskAudit) isPlainFile(inTask string) bool {
	_, err := t.own.below("/", inTask[1:])
	return err == nil || isMissing(err)
}

func (t *taskAudit) volume(of node.Asset, onHost, inTask string) {
	// An engine mounts from the host itself, whatever the agent's unit hides from the agent.
	mounter := t.agent
	if t.inContainer() {
		mounter = cmp.Or(t.viewOf(1), mounter)
	}
	resolved, info, err := mounter.resolve(onHost)
	remote, gone := errors.Is(err, errRemote), isMissing(err)
	if err != nil && !remote && !gone {
		return
	}
	host := mounter.mountOf(resolved)
	bare := t.hasNoDisk(resolved, host)
	if of == node.AssetCSIVolume {
		// A plugin may put a symlink there, which leads out of the allocation's folder.
		bare = host.point != resolved && t.isCSIVolume(resolved)
	}
	if t.own == nil {
		if gone {
			t.lose(of, onHost, node.Missing)
		}
		return
	}
	m, how := t.compare(inTask, mounter.locate(resolved))
	switch {
	case m == nil && (remote || !t.isPlainFile(inTask)):
		// It may be mounted under another name, and come from elsewhere.
		return
	case m == nil:
	case how == node.Deleted && info != nil && info.Mode().IsRegular():
		how = node.OldCopy
	case how == node.Detached && remote && (host.fsType == m.fsType || host.fsType == "autofs"):
		// A symlink in it cannot be followed, and an automount comes and goes.
		how = ""
	case how == node.Detached && (bare || gone):
		how = node.NotOnHost
	case how == "" && bare:
		how = node.Unmounted
	case how == "" && m.turnedReadOnly:
		how = node.ReadOnly
	}
	if m == nil || !t.ask(m, of, onHost, how) {
		t.lose(of, onHost, how)
	}
}

// hasNoDisk reports whether /etc/fstab has a filesystem for a path that is not mounted.
func (t *taskAudit) hasNoDisk(name string, home *Entry) bool {
	return slices.ContainsFunc(t.fstab(), func(line fstabLine) bool {
		_, below := machine.Beneath(home.point, line.point)
		_, above := machine.Beneath(line.point, name)
		return line.atBoot && above && below && line.point != home.point && !home.isRemote()
	})
}

// ask starts a probe of a mount, if it is one to be asked. If the filesystem works, the loss is otherwise.
func (t *taskAudit) ask(m *Entry, of node.Asset, name string, otherwise node.Lapse) bool {
	p := startProbe(t.own, m)
	if p != nil {
		t.asked = append(t.asked, question{p, of, name, otherwise})
	}
	return p != nil
}

// otherMounts is about the mounts that no record lists. Those below them are left out: a task that mounts the host's root has everyone's.
func (t *taskAudit) otherMounts() {
	if t.own == nil {
		return
	}
	for i := range t.own.table {
		m := &t.own.table[i]
		if t.judged[m] || m.parent != t.own.top.id || t.ask(m, node.AssetOtherMount, "", "") || !m.deleted {
			continue
		}
		// Files are replaced all the time, as by a package's upgrade, and the old one still serves.
		if info, err := t.own.below("/", m.point[1:]); err == nil && info.Mode()&(fs.ModeDir|fs.ModeSocket) != 0 {
			t.lose(node.AssetOtherMount, "", node.Deleted)
		}
	}
}

// hasOldCopy reports whether a file on the host was mounted in the task by itself, and has been replaced since.
func (t *taskAudit) hasOldCopy(onHost string) bool {
	source := t.agent.locate(onHost)
	return t.own != nil && slices.ContainsFunc(t.own.table, func(m Entry) bool { return m.deleted && m.from == source })
}
