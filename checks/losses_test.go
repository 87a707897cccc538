package checks

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// agentUpFor has the look be one beside an agent that started that long ago.
func agentUpFor(d time.Duration) bend {
	return func(s *scene) {
		s.Live, s.Host.Agents = true, []node.Agent{{PID: 7, StateDB: s.Layout.StateDB, Started: now.Add(-d)}}
	}
}

func loses(lost ...node.Loss) bend {
	return func(s *scene) { s.Host.Losses = []node.TaskLosses{{AllocID: webID, Task: "t", PID: 101, Lost: lost}} }
}

func folderLoss(name string, how node.Lapse) node.Loss {
	return node.Loss{Of: node.AssetFolder, Name: name, How: how}
}

func fileLoss(kind boltstate.FileKind, in string) node.Loss {
	return node.Loss{Of: node.Asset(kind), Name: "1", How: node.Missing, In: in}
}

var apiSocketLoss = node.Loss{Of: node.AssetAPISocket, How: node.Missing, In: node.FolderSecrets}

func agentStopped(s *scene) { s.Live, s.Host.Agents = false, nil }

// lossNearMisses silence any loss.
var lossNearMisses = []verdict{
	{name: "once it is mended", bend: func(s *scene) { s.Host.Losses = nil }},
	{name: "after a reboot", bend: rebooted},
	{name: "being stopped", bend: serverHas("stop", "running")},
	{name: "just restarted", bend: func(s *scene) { s.local.Tasks[0].Events = []boltstate.Event{{Type: "Started", Time: now}} }},
	{name: "with no record", bend: unrecorded},
}

func TestARunningTaskHasItsMounts(t *testing.T) {
	noTmpfs := folderLoss(node.FolderSecrets, node.Unmounted)
	hostless := loses(folderLoss(node.FolderSecrets, node.NotOnHost), apiSocketLoss)
	resolver := loses(node.Loss{Of: node.AssetSystemMount, Name: "/etc/resolv.conf", How: node.NotInTask})
	private := loses(folderLoss(node.FolderPrivate, node.Unmounted))
	expect(t, allocLostMounts, both(agentUpFor(time.Hour), loses(folderLoss(node.FolderShared, node.NotInTask))), append([]verdict{
		{name: "an empty /alloc", want: "error advice", says: "runs without its shared /alloc"},
		{name: "with the agent stopped", bend: agentStopped, want: "error advice"},
		{name: "which the host shows too", bend: both(withoutMounts, taskDir(func(d *node.TaskDir) { d.RunsWithoutShared = true })), want: "error advice"},
		{name: "only the host has lost it", bend: loses(folderLoss(node.FolderShared, node.NotOnHost)), want: "warning advice", says: "next restarts"},
		{name: "deleted under the mount", bend: loses(folderLoss(node.FolderLocal, node.Deleted)), want: "error advice", says: "deleted"},
		{name: "replaced under the mount", bend: loses(folderLoss(node.FolderLocal, node.Detached)), want: "error advice"},
		{name: "no tmpfs", bend: loses(noTmpfs), want: "warning advice", says: "goes to the disk"},
		{name: "nor what was in it", bend: loses(noTmpfs, apiSocketLoss), want: "error advice", says: "Task API socket"},
		{name: "in a release with no such socket", bend: both(loses(noTmpfs, apiSocketLoss), release("1.4.9")), want: "warning advice"},
		{name: "which alloc.secrets-on-disk reports", bend: both(loses(noTmpfs), withoutMounts, tokenOnDisk)},
		{name: "mounted over", bend: loses(folderLoss(node.FolderSecrets, node.Replaced)), want: "error advice"},
		{name: "a tmpfs that only the task has", bend: hostless, want: "warning advice"},
		{name: "with a token to renew", bend: loses(node.Loss{Of: node.AssetFolder, Name: node.FolderSecrets, How: node.NotOnHost, Renewed: true}), want: "error advice"},
		{name: "the private tmpfs", bend: private, want: "warning advice"},
		{name: "in a release that has none", bend: both(private, release("1.5.6"))},
		{name: "a chroot's resolv.conf", bend: both(resolver, driver("exec")), want: "error advice"},
		{name: "a container's", bend: both(resolver, driver("docker")), want: "notice advice"},
		{name: "a folder that is no mount", bend: loses(folderLoss(node.FolderLocal, node.Missing))},
	}, lossNearMisses...)...)
}

func TestVolumeDetached(t *testing.T) {
	volume := func(how node.Lapse) bend { return loses(node.Loss{Of: node.AssetVolume, Name: "/srv/db", How: how}) }
	expect(t, volumeDetached, both(agentUpFor(time.Hour), volume(node.Deleted)), append([]verdict{
		{name: "deleted", want: "error advice", says: "/srv/db"},
		{name: "with the agent stopped", bend: agentStopped, want: "error advice"},
		{name: "stale", bend: volume(node.Stale), want: "error advice", says: "lost its server"},
		{name: "never mounted", bend: volume(node.Unmounted), want: "error advice", says: "host's own disk"},
		{name: "read-only", bend: volume(node.ReadOnly), want: "error advice"},
		{name: "slow or hung", bend: volume(node.Hung), want: "warning advice"},
		{name: "still in the task", bend: volume(node.NotOnHost), want: "warning advice"},
		{name: "replaced", bend: volume(node.Detached), want: "warning advice"},
		{name: "a device", bend: loses(node.Loss{Of: node.AssetDevice, Name: "/dev/gpu", How: node.Missing}), want: "error advice", says: "device"},
		{name: "no volume", bend: loses(apiSocketLoss)},
	}, lossNearMisses...)...)
}

func TestTaskLostFiles(t *testing.T) {
	template, mesh := fileLoss(boltstate.FileTemplate, node.FolderLocal), loses(node.Loss{Of: node.AssetMeshSocket, How: node.Missing, In: node.FolderShared})
	plugin := func(events ...boltstate.Event) bend {
		return both(loses(node.Loss{Of: node.AssetPluginSocket, How: node.Missing}), func(s *scene) {
			s.local.Tasks[0].StartedAt, s.local.Tasks[0].Events = now.Add(-time.Minute), events
		})
	}
	expect(t, taskLostFiles, both(agentUpFor(time.Hour), loses(folderLoss(node.FolderTask, node.Missing))), append([]verdict{
		{name: "its directory", want: "error advice"},
		{name: "a template", bend: loses(template), want: "notice advice", says: "template block 1"},
		{name: "with its folder", bend: loses(folderLoss(node.FolderLocal, node.Missing), template), want: "warning advice", says: "template block 1"},
		{name: "with a mount, whose finding tells of it", bend: loses(folderLoss(node.FolderLocal, node.Deleted), template)},
		{name: "a folder made anew", bend: loses(folderLoss(node.FolderData, node.Replaced)), want: "notice advice"},
		{name: "a template's old file", bend: loses(node.Loss{Of: template.Of, How: node.OldCopy}), want: "warning advice"},
		{name: "a change with no restart", bend: loses(node.Loss{Of: template.Of, How: node.Unapplied}), want: "notice advice", says: "was not restarted"},
		{name: "its program", bend: loses(node.Loss{Of: node.AssetProgram, How: node.Missing}), want: "warning advice"},
		{name: "a token", bend: loses(fileLoss(boltstate.FileVaultToken, node.FolderSecrets)), want: "notice advice"},
		{name: "the Task API", bend: loses(apiSocketLoss), want: "notice advice"},
		{name: "in an unknown release", bend: both(loses(apiSocketLoss), offline)},
		{name: "the mesh", bend: mesh, want: "error advice"},
		{name: "as the agent starts", bend: both(mesh, agentUpFor(time.Second))},
		{name: "with the agent stopped", bend: both(mesh, agentStopped)},
		{name: "a plugin that has answered", bend: plugin(boltstate.Event{Type: pluginHealthy, Time: now.Add(-30 * time.Second)}), want: "error advice"},
		{name: "one that has yet to", bend: plugin(boltstate.Event{Type: pluginHealthy, Time: now.Add(-time.Hour)})},
	}, lossNearMisses...)...)
}

func TestTaskExpiredIdentity(t *testing.T) {
	expired := func(ago time.Duration) bend {
		return loses(node.Loss{Of: node.Asset(boltstate.FileIdentity), Name: "aws", How: node.Expired, Since: now.Add(-ago)})
	}
	expect(t, taskLostFiles, both(agentUpFor(time.Hour), expired(time.Minute)), append([]verdict{
		{name: "expired", want: "error advice", says: "identity aws"},
		{name: "a moment ago", bend: expired(time.Second)},
		{name: "as the agent starts", bend: agentUpFor(time.Second)},
		{name: "with the agent stopped", bend: agentStopped},
		{name: "missing", bend: loses(fileLoss(boltstate.FileIdentity, node.FolderSecrets)), want: "notice advice"},
	}, lossNearMisses...)...)
}

func TestAllocLeftoverMounts(t *testing.T) {
	mounted := func(mounts ...node.Mount) bend { return func(s *scene) { s.Host.Directories[0].Mounts = mounts } }
	secrets := node.Mount{Path: allocDir + "/" + webID + "/t/secrets", FSType: "tmpfs"}
	collected := both(finished, agentUpFor(time.Hour), mounted(secrets), unrecorded)
	expect(t, leakedDir, collected,
		verdict{name: "the agent could not unmount it", want: "warning advice", says: "/t/secrets"},

		verdict{name: "once it is unmounted", bend: mounted()},
		verdict{name: "someone else's mount", bend: mounted(node.Mount{Path: secrets.Path, Foreign: true})},
		verdict{name: "not yet collected", bend: func(s *scene) { s.State.Allocs = []*boltstate.Alloc{s.local} }},
		verdict{name: "the agent has yet to fetch it", bend: agentUpFor(time.Second)},
		verdict{name: "with the agent stopped", bend: agentStopped},
		verdict{name: "still in use", bend: withLiveTask},
		verdict{name: "the servers have forgotten it too", bend: forgotten, want: "warning confirm"},
	)
}
