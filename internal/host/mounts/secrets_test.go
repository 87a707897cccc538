package mounts

import (
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
)

func TestATokenIsReadOnlyFromTheTasksOwnDirectory(t *testing.T) {
	dir := t.TempDir()
	Write(t, dir+"/new/private/vault_token", "private\n")
	Write(t, dir+"/new/secrets/vault_token", "copy")
	Write(t, dir+"/old/secrets/vault_token", "vault")
	Write(t, dir+"/old/secrets/consul_token", "consul")
	Symlink(t, dir+"/old/secrets", dir+"/linked/secrets")
	for task, want := range map[string][]string{"new": {"private", ""}, "old": {"vault", "consul"}, "linked": {"", ""}, "gone": {"", ""}} {
		Equal(t, []string{VaultToken(dir + "/" + task), ConsulToken(dir + "/" + task)}, want)
	}
}
