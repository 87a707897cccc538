package boltstate

import (
	"encoding/base64"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/blake2b"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

// RerunSecretHooks makes the agent run again the hooks of a task whose results were kept only in
// memory, as after a reboot. It leaves out artifacts, whose source may be gone, and with butBlocks its secret blocks.
func RerunSecretHooks(allocID, task string, butBlocks bool) Edit {
	return Edit{Op: OpRerunSecretHooks, AllocID: allocID, Task: task, ButBlocks: butBlocks}
}

// RefetchSecrets makes the agent fetch again those of a task's artifacts that were kept in memory.
func RefetchSecrets(allocID, task string) Edit {
	return Edit{Op: OpRefetchSecrets, AllocID: allocID, Task: task}
}

// tmpfsPath returns a destination of a task's template or artifact, relative to the
// task's directory, if it lies in one of the two folders that are kept in memory.
func tmpfsPath(dest string) (string, bool) {
	if !strings.Contains(dest, "secrets") && !strings.Contains(dest, "SECRETS") && !strings.Contains(dest, "private") {
		return "", false
	}
	dest = path.Join(".", InTaskDir(dest))
	top, _, _ := strings.Cut(dest, "/")
	return dest, top == "secrets" || top == "private"
}

// changeByJob changes a task's local_state in a way that depends on the task's block in the stored job.
func (t *transaction) changeByJob(local []byte, e Edit, change func(local, task []byte) []byte) ([]byte, error) {
	alloc := msgpack.Lookup(t.decodable(AllocRecordPath(e.AllocID)), "Alloc")
	group := named(msgpack.Lookup(alloc, "Job", "TaskGroups"), msgpack.StringOf(msgpack.Lookup(alloc, "TaskGroup")))
	task := named(msgpack.Lookup(group, "Tasks"), e.Task)
	if task == nil {
		return nil, errors.New("the stored job has no such task")
	}
	return change(local, task), nil
}

func (e Edit) withoutSecretHooks(local, task []byte) []byte {
	// These write only to the secrets folder. The values of secret blocks were only in the agent's memory.
	undone := []string{"consul_si_token", "connect_native", "envoy_bootstrap"}
	if !e.ButBlocks {
		undone = append(undone, "secrets")
	}
	if _, gone := tmpfsPath("local/" + msgpack.StringOf(msgpack.Lookup(task, "DispatchPayload", "File"))); gone {
		undone = append(undone, "dispatch_payload")
	}
	return msgpack.Change(local, withoutKeys(undone), "Hooks")
}

func withoutSecretArtifacts(local, task []byte) []byte {
	var kept, gone []string
	for _, artifact := range msgpack.ElementsOf(msgpack.Lookup(task, "Artifacts")) {
		if _, inMemory := tmpfsPath(msgpack.StringOf(msgpack.Lookup(artifact, "RelativeDest"))); inMemory {
			gone = append(gone, artifactKeys(artifact)...)
		} else {
			kept = append(kept, artifactKeys(artifact)...)
		}
	}
	if len(gone) == 0 {
		return local
	}
	return msgpack.Change(local, func(hook []byte) []byte { return fetchingOnly(hook, gone, kept) }, "Hooks", "artifacts")
}

// fetchingOnly has the artifacts hook run again for those that are gone. Fetching
// the others again would overwrite what the task has changed in them.
func fetchingOnly(hook []byte, gone, kept []string) []byte {
	if slices.Equal(msgpack.Lookup(hook, "PrestartDone"), msgpack.Encode(true)) {
		// A rescued task's record says that all were fetched, and does not list them.
		for _, key := range kept {
			hook = msgpack.Set(hook, msgpack.Encode("1"), "Data", key)
		}
	}
	return msgpack.Set(msgpack.Change(hook, withoutKeys(gone), "Data"), msgpack.Encode(false), "PrestartDone")
}

// artifactKeys returns the keys under which the hook may note that it has fetched an
// artifact. A key is a hash of the artifact's settings, to which later releases added two.
func artifactKeys(artifact []byte) (keys []string) {
	text := func(field string) string { return msgpack.StringOf(msgpack.Lookup(artifact, field)) }
	flag := func(field string) string {
		return strconv.FormatBool(slices.Equal(msgpack.Lookup(artifact, field), msgpack.Encode(true)))
	}
	common := text("GetterSource")
	for _, field := range []string{"GetterOptions", "GetterHeaders"} {
		members := msgpack.MembersOf(msgpack.Lookup(artifact, field))
		slices.SortFunc(members, func(a, b msgpack.Member) int {
			return strings.Compare(msgpack.StringOf(a.Key), msgpack.StringOf(b.Key))
		})
		for _, m := range members {
			common += msgpack.StringOf(m.Key) + msgpack.StringOf(m.Value)
		}
	}
	common += text("GetterMode")
	dest, insecure := text("RelativeDest"), flag("GetterInsecure")
	for _, rest := range []string{dest, insecure + dest, insecure + dest + flag("Chown")} {
		sum := blake2b.Sum256([]byte(common + rest))
		keys = append(keys, base64.RawStdEncoding.EncodeToString(sum[:]))
	}
	return keys
}
