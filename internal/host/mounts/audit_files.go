package mounts

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// This file is the part of an audit that is about the folders, files and sockets on the host.

// isFirstToRun picks the one task with which a loss of the whole allocation is listed.
func (t *taskAudit) isFirstToRun() bool {
	i := slices.IndexFunc(t.Alloc.Tasks, func(other boltstate.Task) bool { return other.State == boltstate.TaskRunning })
	return i >= 0 && t.Alloc.Tasks[i].Name == t.Name
}

// inAlloc describes a path in the allocation's directory. One that is outside is unknown.
func (t *taskAudit) inAlloc(name string) (fs.FileInfo, error) {
	rel, inside := machine.Beneath(t.allocDir, name)
	if !inside {
		return nil, fs.ErrInvalid
	}
	return t.agent.below(t.allocDir, rel)
}

func (t *taskAudit) folders() {
	folders := []string{node.FolderLocal, "tmp"}
	if t.isFirstToRun() {
		folders = append(folders, node.FolderShared, node.FolderData, "alloc/tmp")
	}
	for _, folder := range folders {
		name := t.onHost(folder)
		switch info, err := t.inAlloc(name); {
		case t.hasLost(node.AssetFolder, path.Dir(folder)):
		case isMissing(err), err == nil && !info.IsDir():
			t.lose(node.AssetFolder, folder, node.Missing)
		case err == nil && path.Base(folder) != "tmp" && t.isReplaced(folder):
			t.lose(node.AssetFolder, folder, node.Replaced)
		}
	}
}

func (t *taskAudit) isReplaced(folder string) bool {
	name := t.onHost(folder)
	if folder == node.FolderShared {
		// The agent makes it before the task's directory, so a clock that was set back since misleads only the first test.
		return t.bornSinceStart(name) && bornAt(t.agent.root+name).After(bornAt(t.agent.root+t.dir))
	}
	return t.agent.mountedAt(name) != nil || t.bornSinceStart(name)
}

// program is about the part of a chroot that came from the host, for which the task's own program stands.
func (t *taskAudit) program() {
	if t.own == nil || !t.driver().Chroot {
		return
	}
	link, _ := os.Readlink(procPath(t.PID, "exe"))
	name, deleted := strings.CutSuffix(strings.TrimPrefix(link, t.dir), " (deleted)")
	top, _, _ := strings.Cut(strings.TrimPrefix(name, "/"), "/")
	if !deleted || !slices.Contains([]string{"bin", "sbin", "usr", "lib", "opt"}, top) || t.own.mountOf(name) != t.own.top {
		return
	}
	if _, err := t.inAlloc(path.Join(t.dir, name)); isMissing(err) {
		t.lose(node.AssetProgram, "", node.Missing)
	}
}

func (t *taskAudit) files() {
	for _, f := range t.Given.Files {
		if f.Kind != boltstate.FilePayload || t.Alloc.HasPayload {
			t.file(f)
		}
	}
	if slices.ContainsFunc(t.Alloc.ConsulLogins, func(l boltstate.ConsulLogin) bool { return strings.HasSuffix(l.TokenID, "/"+t.Name) }) {
		t.file(boltstate.GivenFile{Kind: boltstate.FileKind(node.AssetConsulToken), Path: secretsDir + "/" + consulToken})
	}
	// Newer releases write it again for each start.
	if t.Envoy.Bootstrapped {
		t.file(boltstate.GivenFile{Kind: boltstate.FileKind(node.AssetEnvoyBootstrap), Path: "secrets/envoy_bootstrap.json"})
	}
	t.sockets()
}

// folderOf names the task's folder that holds a path on the host, if any.
func (t *taskAudit) folderOf(name string) string {
	for _, folder := range []string{node.FolderSecrets, node.FolderLocal, node.FolderShared} {
		if _, inside := machine.Beneath(t.onHost(folder), name); inside {
			return folder
		}
	}
	return ""
}

func (t *taskAudit) renewsSecrets() bool {
	return slices.ContainsFunc(t.Given.Files, func(f boltstate.GivenFile) bool {
		return f.Kind != boltstate.FileArtifact && f.Kind != boltstate.FilePayload && t.folderOf(path.Join(t.dir, f.Path)) == node.FolderSecrets
	})
}

func (t *taskAudit) file(f boltstate.GivenFile) {
	name := path.Join(t.dir, f.Path)
	loss := node.Loss{Of: node.Asset(f.Kind), Name: f.Name, In: t.folderOf(name)}
	isToken := f.Kind == boltstate.FileIdentity || f.Kind == boltstate.FileVaultToken || loss.Of == node.AssetConsulToken
	switch info, err := t.inAlloc(name); {
	case isMissing(err), err == nil && (isToken && info.Size() == 0 || f.Kind != boltstate.FileArtifact && !info.Mode().IsRegular()):
		loss.How = node.Missing
	case err != nil:
	case f.Kind == boltstate.FileIdentity:
		token, _ := fsutil.ReadBeneath(t.agent.root+t.allocDir, name[len(t.allocDir)+1:], maxTokenBytes)
		if expiry := boltstate.TokenExpiry(string(token)); !expiry.IsZero() && expiry.Before(t.now) {
			loss.How, loss.Since = node.Expired, expiry
		}
	case f.Kind == boltstate.FileTemplate && !f.Restarts && t.hasOldCopy(name):
		loss.How = node.OldCopy
	case f.Kind == boltstate.FileTemplate && f.Restarts && t.missedRender(name):
		loss.How = node.Unapplied
	}
	t.note(loss)
}

// missedRender goes by the file's birth, since the agent writes a new file for each change. It passes over the task's
// first seconds, in which an entrypoint may edit the file, and allows for the default splay.
func (t *taskAudit) missedRender(name string) bool {
	const entrypoint = 3 * time.Second
	born, started := bornAt(t.agent.root+name), t.lastStart()
	return !started.IsZero() && born.After(started.Add(entrypoint)) && t.now.Sub(born) >= node.SettleTime
}

func (t *taskAudit) lacksSocket(dir, name string) bool {
	info, err := t.agent.below(dir, name)
	return isMissing(err) || err == nil && info.Mode()&fs.ModeSocket == 0
}

func (t *taskAudit) sockets() {
	// The agent goes by its own name for the directory.
	tooLong := !node.TaskAPIFits(path.Join(cmp.Or(t.Handle.AllocDir, t.allocDir), t.Name))
	switch {
	case !t.hasAgent || tooLong && !t.Given.NomadToken || !t.lacksSocket(t.dir, node.TaskAPISocket):
	case tooLong:
		t.lose(node.AssetAPISocket, "", node.TooLong)
	default:
		t.note(node.Loss{Of: node.AssetAPISocket, How: node.Missing, In: node.FolderSecrets})
	}
	if name := t.meshSocket(); t.hasAgent && name != "" && t.lacksSocket(t.allocDir, name) {
		t.note(node.Loss{Of: node.AssetMeshSocket, Name: name, How: node.Missing, In: node.FolderShared})
	}
	for _, b := range t.Handle.Mounts {
		if t.IsCSIPlugin && strings.HasSuffix(b.HostPath, "/csi/plugins/"+t.Alloc.ID) {
			if dir, _, err := t.agent.resolve(b.HostPath); isMissing(err) || err == nil && t.lacksSocket(dir, "csi.sock") {
				t.lose(node.AssetPluginSocket, path.Join(b.HostPath, "csi.sock"), node.Missing)
			}
		}
	}
}

// meshSocket is where the agent leads a task in a network namespace to Consul. It is empty if it does not,
// or if the job names a cluster, which then is in the socket's name.
func (t *taskAudit) meshSocket() string {
	switch {
	case node.Spec{NetworkMode: t.Alloc.NetworkMode}.CNINetwork() == "" || t.ConsulCluster != "",
		slices.ContainsFunc(t.Alloc.Services, func(s boltstate.Service) bool { return s.ConsulCluster != "" }):
		return ""
	case t.Envoy.Bootstraps:
		return "alloc/tmp/consul_grpc.sock"
	case t.Given.ConnectNative:
		return "alloc/tmp/consul_http.sock"
	}
	return ""
}
