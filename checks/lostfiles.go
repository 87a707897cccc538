package checks

import (
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	// pluginHealthy is the event that says that a CSI plugin has answered on its socket.
	pluginHealthy = "Plugin became healthy"
	// pluginStart is how long a plugin that has not answered yet may take to make its socket.
	pluginStart = 10 * time.Minute
)

var taskLostFiles = Check{
	ID:    "task.lost-files",
	Title: "a running task lacks a folder, file, socket or valid token that the agent made for it",
	Finds: "A running task has lost its directory, one of its folders, the program in its chroot, its socket to Consul or a " +
		"CSI plugin's socket. Or it has mounted a template's file by itself, and so misses its changes. Or the token in an " +
		"identity's file has expired: after an outage of the servers, the agent waits up to an hour before it renews one. A " +
		"missing template, artifact, dispatch payload, token file or Task API socket is a notice, since the task may have " +
		"deleted it on purpose. So is a template that has changed without the restart that its change_mode asks for. The check " +
		"does not see a file's content, owner or mode, files from an archive, a full secrets tmpfs, a template's missed signal " +
		"or script, or a template that is no longer rendered.",
	Fixes:   "You get advice. A restart of the agent writes templates, identities and its own sockets again, and a new allocation has everything.",
	Symptom: "no such file or directory, in a task that has been running; or error renewing workload identities",
	needs:   node.State | node.Processes,
	start:   atStart{harm: unchangedByStart},
	breaks:  Error,
	run:     eachLoss(lostFile),
}

// fileName is empty for a loss that is not that of a file or socket.
func fileName(loss node.Loss) string {
	return map[node.Asset]string{
		node.Asset(boltstate.FileTemplate):   "the file of its template block " + loss.Name,
		node.Asset(boltstate.FileArtifact):   "what its artifact block " + loss.Name + " fetched",
		node.Asset(boltstate.FilePayload):    "its dispatch payload",
		node.Asset(boltstate.FileVaultToken): "its Vault token file",
		node.Asset(boltstate.FileIdentity):   "the file of its identity " + loss.Name,
		node.AssetConsulToken:                "its Consul token file",
		node.AssetEnvoyBootstrap:             "Envoy's bootstrap file",
		node.AssetProgram:                    "its own program",
		node.AssetAPISocket:                  "its Task API socket",
		node.AssetMeshSocket:                 "its socket to Consul",
		node.AssetPluginSocket:               "its CSI socket",
	}[loss.Of]
}

// goneWith returns the missing files that were in a folder. The finding about the folder tells of them.
func (t damagedTask) goneWith(folder string) []node.Loss {
	return slices.DeleteFunc(slices.Clone(t.Lost), func(l node.Loss) bool {
		return l.In != folder || l.How != node.Missing || l.Of == node.AssetMeshSocket
	})
}

func describeGone(files []node.Loss) (evidence []string) {
	for _, loss := range files {
		evidence = append(evidence, "the host also lacks "+fileName(loss))
	}
	return evidence
}

func lostFile(t damagedTask, loss node.Loss) Finding {
	if loss.Of == node.AssetFolder && !isMountLoss(loss) {
		return lostFolder(t, loss)
	}
	what, subject := fileName(loss), path.Join(string(loss.Of), path.Base(loss.Name))
	withFolder := slices.ContainsFunc(t.Lost, func(l node.Loss) bool {
		return l.Of == node.AssetFolder && slices.Contains(t.goneWith(l.Name), loss)
	})
	f := t.finding(Notice, subject, "lacks "+what)
	if loss.In != "" {
		f.Evidence = []string{"it belongs in " + t.folderPath(loss.In)}
	}
	first := "That is harmless if the task deleted it on purpose. Otherwise, "
	switch {
	case what == "" || withFolder:
		return Finding{}
	case loss.How == node.Expired:
		f = t.finding(Error, subject, "has an expired token for its identity "+loss.Name+", which nothing will accept",
			"the token in its file expired at "+loss.Since.UTC().Format(time.RFC3339))
		f.Advice = "Make sure that the agent reaches the servers. Then a restart of the agent writes a valid token, and so does a new allocation."
	case loss.How == node.OldCopy:
		f = t.finding(Warning, subject, "still sees an earlier text of "+what, "that file is mounted in the task by itself, and the agent renders a new file each time")
		return t.restart(f, "A restart of the task gives it today's text. To see later changes too, the job must mount the file's folder instead.")
	case loss.How == node.Unapplied:
		f = t.finding(Notice, subject, "started before "+what+" last changed, and was not restarted for that", "its change_mode is restart")
		return t.restart(f, "That is harmless if the task replaced the file itself, or its splay has yet to pass. Otherwise it runs with the old text, so restart it:")
	case loss.How == node.TooLong:
		f.Evidence = []string{"a socket's path may have at most 107 bytes"}
		f.Advice = "That is harmless unless the task uses the Task API. If it does, give the task a shorter name."
		return f
	case loss.Of == node.AssetProgram:
		return t.replace(t.finding(Warning, subject, "has lost its own program from its chroot, and cannot start again", "the file of PID "+strconv.Itoa(t.PID)+" is deleted"), "")
	case loss.Of == node.AssetPluginSocket:
		f = t.finding(Error, subject, "lacks "+what+", so the agent can neither mount nor unmount the plugin's volumes", "there is no socket at "+loss.Name)
		return t.restart(f, "The plugin makes the socket when it starts.")
	case loss.Of == node.AssetMeshSocket:
		f = t.finding(Error, subject, "lacks "+what+", so it is cut off from changes in the mesh once its connection ends",
			"there is no socket at "+path.Join(t.node.AllocPath(t.AllocID), loss.Name))
		f.Advice = "A restart of the agent makes it again, and so does a new allocation."
	case loss.Of == node.AssetAPISocket, loss.Of == node.Asset(boltstate.FileTemplate), loss.Of == node.Asset(boltstate.FileIdentity):
		f.Advice = first + "a restart of the agent writes it again, and so does a new allocation."
	default:
		f.Advice = first + "a new allocation has it again."
	}
	f.Commands = []string{stopCommand(t.alloc)}
	return f
}

func lostFolder(t damagedTask, loss node.Loss) Finding {
	what, onHost := folderName(loss.Name), t.folderPath(loss.Name)
	f := t.finding(Warning, loss.Name, "has lost its "+what, "there is no folder at "+onHost)
	// A task can change what is in its directory and in the shared folder, but neither of those two.
	beyondReach := loss.Name == node.FolderTask || loss.Name == node.FolderShared
	if loss.How == node.Replaced {
		f = t.finding(Notice, loss.Name, "has another "+what+" than the one that it started with", onHost+" was made after the task started, or has something mounted on it")
	}
	first := ""
	switch {
	case beyondReach:
		f.Severity = Error
	case f.Severity == Notice || path.Base(loss.Name) == "tmp":
		f.Severity, first = Notice, "That is harmless if the task did it on purpose. "
	}
	f.Evidence = append(f.Evidence, describeGone(t.goneWith(loss.Name))...)
	return t.replace(f, first)
}
