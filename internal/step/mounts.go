package step

import (
	"context"
	"fmt"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// MountShared binds an allocation's shared folder on a chroot's /alloc. Nomad unmounts it when it collects the allocation.
type MountShared struct {
	Dir node.TaskDir `json:"dir"`
}

var _ = declare[MountShared]("mount-shared", agentStopped)

func (s MountShared) String() string    { return "mount " + s.Dir.Path + "/alloc" }
func (MountShared) Phase() Phase        { return phaseMounts }
func (s MountShared) Effects() []Effect { return effect(Remounts, s.Dir.AllocID) }

func (s MountShared) Apply(_ context.Context, env *Env) error { return env.Host.MountShared(s.Dir) }

func (s MountShared) Revert(_ context.Context, env *Env) error { return unmount(env, s.Dir, "alloc") }

func (s MountShared) Reversal(env *Env) Reversal { return unmounting(env, s.Dir.Path+"/alloc") }

const (
	errMountInUse  = Kept("a task may be using the mount")
	errSecretsGone = Kept("no copy of a secret is kept")
)

func unmounting(env *Env, path string) Reversal {
	if !env.Untouched {
		return Reversal{Refusal: errMountInUse}
	}
	return Reversal{Verb: verbUnmount, Object: path}
}

func unmount(env *Env, d node.TaskDir, folders ...string) error {
	if !env.Untouched {
		return errMountInUse
	}
	return env.Host.UnmountTaskDir(d, folders...)
}

// RemountSecrets gives a task its tmpfs again, and has the agent write again what its hooks kept there.
// A task would wait for ever for a secret block whose variable is gone.
func RemountSecrets(a *node.Alloc, m node.SecretsMount) List {
	return append(Edits(boltstate.RerunSecretHooks(a.ID, m.Dir.Task, a.SecretGone(m.Dir.Task))), MountSecrets{Mount: m})
}

// MountSecrets deletes a task's secrets from the disk, keeping no copy, and mounts a tmpfs in their place.
type MountSecrets struct {
	Mount node.SecretsMount `json:"mount"`
}

var _ = declare[MountSecrets]("mount-secrets", agentStopped)

func (s MountSecrets) String() string {
	mount := "mount a tmpfs on " + s.Mount.Dir.Path + "/secrets"
	if files := s.Mount.Dir.Secrets.Files; files > 0 {
		return fmt.Sprintf("delete %s from the disk, and %s", text.Count(files, "secret file"), mount)
	}
	return mount
}

func (MountSecrets) Phase() Phase { return phaseMounts }

func (s MountSecrets) Effects() []Effect {
	if s.Mount.Dir.Secrets.Own > 0 {
		return effect(Remounts|DeletesOwnSecrets, s.Mount.Dir.AllocID)
	}
	return effect(Remounts, s.Mount.Dir.AllocID)
}

func (s MountSecrets) Apply(_ context.Context, env *Env) error { return env.Host.MountSecrets(s.Mount) }

func (s MountSecrets) Revert(_ context.Context, env *Env) error {
	return unmount(env, s.Mount.Dir, "secrets", "private")
}

func (s MountSecrets) Reversal(env *Env) Reversal {
	r := unmounting(env, s.Mount.Dir.Path+"/secrets")
	if files := s.Mount.Dir.Secrets.Files; files > 0 {
		r.Remains = fmt.Sprintf("delete %s from %s/secrets: %s", text.Count(files, "secret file"), s.Mount.Dir.Path, errSecretsGone)
	}
	return r
}
