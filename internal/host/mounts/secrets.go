package mounts

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// The folders of a task on which Nomad mounts a tmpfs, and the file by which it knows that it has.
const (
	secretsDir  = node.FolderSecrets
	privateDir  = node.FolderPrivate
	tmpfsMarker = ".nomad-mount"
)

// The files of a task's tokens, and the most that is read of one.
const (
	vaultToken    = "vault_token"
	consulToken   = "consul_token"
	maxTokenBytes = 64 << 10
)

var memoryDirs = []string{secretsDir, privateDir}

// nomadsSecrets match the files that the agent writes there at every start, or by a
// hook that boltstate.RerunSecretHooks has it run again.
var nomadsSecrets = []string{
	tmpfsMarker, vaultToken, "nomad_token", "nomad_*.jwt", consulToken, "si_token",
	"consul_*_file.pem", "envoy_bootstrap.json", ".envoy_bootstrap.*",
}

// VaultToken reads the token that the agent will go on using for a live task. It is empty if there is none.
func VaultToken(taskDir string) string { return readToken(taskDir, vaultToken, privateDir, secretsDir) }

// ConsulToken reads the token of a task's Consul identity. It is empty if there is none.
func ConsulToken(taskDir string) string { return readToken(taskDir, consulToken, secretsDir) }

// readToken takes the first folder that has the file. A task can write there, so no symlink is followed out of its directory.
func readToken(taskDir, name string, folders ...string) string {
	for _, folder := range folders {
		if token, err := fsutil.ReadBeneath(taskDir, filepath.Join(folder, name), maxTokenBytes); err == nil {
			return strings.TrimSpace(string(token))
		}
	}
	return ""
}

// maxSecretFiles bounds the work of listing one task's secrets.
const maxSecretFiles = 10_000

// listSecrets describes some folders of a task, and follows no symlink. rendered are the paths of its templates.
func listSecrets(taskDir string, folders, rendered []string) (node.DiskSecrets, error) {
	var found node.DiskSecrets
	digest, entries := sha256.New(), 0
	for _, folder := range folders {
		top := filepath.Join(taskDir, folder)
		err := filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
			if entries++; entries > maxSecretFiles {
				return errors.New("too many files")
			}
			// A socket, such as that of the task's API, holds nothing.
			if err != nil || name == top || entry.IsDir() || entry.Type()&fs.ModeSocket != 0 {
				return err
			}
			rel, _ := machine.Beneath(top, name)
			fmt.Fprintf(digest, "%q\n", name)
			found.Files++
			if !slices.Contains(rendered, folder+"/"+rel) && !slices.ContainsFunc(nomadsSecrets, func(pattern string) bool {
				matches, _ := path.Match(pattern, rel)
				return matches
			}) {
				found.Own++
			}
			return nil
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return found, err
		}
	}
	if found.Files > 0 {
		found.Digest = fmt.Sprintf("%x", digest.Sum(nil)[:16])
	}
	return found, nil
}

// eraseAllSecrets is eraseSecrets for each task of an allocation in which nothing is mounted.
func eraseAllSecrets(d node.Directory) error {
	if info, err := os.Lstat(d.Path); err != nil || !info.IsDir() || d.Kind != node.DirAlloc || d.Unfamiliar {
		return err
	}
	entries, err := os.ReadDir(d.Path)
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != sharedDir {
			err = errors.Join(err, eraseSecrets(filepath.Join(d.Path, entry.Name())))
		}
	}
	return err
}
