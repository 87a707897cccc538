package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// A task's tree is the task's to write. So each folder is opened once, from the one above it and
// through no symlink, and is then mounted on or emptied by its descriptor.

// taskTree is an allocation's directory and one of its tasks', open.
type taskTree struct{ alloc, task *os.File }

// inTaskDir opens a task's directory for work. Only the path of alloc_dir, which is the operator's, may have a symlink.
func inTaskDir(path string, work func(taskTree) error) error {
	allocPath := filepath.Dir(path)
	top, err := os.Open(filepath.Dir(allocPath))
	if err != nil {
		return err
	}
	defer top.Close()
	alloc, err := fsutil.OpenDirAt(top, filepath.Base(allocPath))
	if err != nil {
		return err
	}
	defer alloc.Close()
	task, err := fsutil.OpenDirAt(alloc, filepath.Base(path))
	if err != nil {
		return err
	}
	defer task.Close()
	return work(taskTree{alloc, task})
}

// forAgent is inTaskDir for a mount, which the agent must be going to see.
func forAgent(path string, work func(taskTree) error) error {
	if HasOwn("self") {
		return errors.New(node.OwnMounts)
	}
	return inTaskDir(path, work)
}

// openUnmounted opens a folder of the task. It is nil, with no error, if something is mounted on it.
func (t taskTree) openUnmounted(name string) (*os.File, error) {
	dir, err := fsutil.OpenDirAt(t.task, name)
	if err != nil {
		return nil, err
	}
	outer, outerErr := fsutil.MountID(int(t.task.Fd()))
	inner, innerErr := fsutil.MountID(int(dir.Fd()))
	if err = errors.Join(outerErr, innerErr); err != nil || inner != outer {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// mountOn calls mount with a folder of the task, which it makes if need be, unless something is mounted on that already.
func (t taskTree) mountOn(name string, mount func(point *os.File) error) error {
	if err := unix.Mkdirat(int(t.task.Fd()), name, 0o755); err != nil && !errors.Is(err, unix.EEXIST) {
		return &fs.PathError{Op: "mkdir", Path: filepath.Join(t.task.Name(), name), Err: err}
	}
	point, err := t.openUnmounted(name)
	if point == nil {
		return err
	}
	defer point.Close()
	if err := mount(point); err != nil {
		return fmt.Errorf("mount %s: %w", point.Name(), err)
	}
	return nil
}

// MountShared binds an allocation's shared folder on a chroot's /alloc, unless that would hide a file.
// Nomad 2.0 also binds the logs folder on itself there. That is left out: an earlier release could not unmount it.
func MountShared(d node.TaskDir) error {
	return forAgent(d.Path, func(t taskTree) error {
		shared, err := fsutil.OpenDirAt(t.alloc, sharedDir)
		if err != nil {
			return err
		}
		defer shared.Close()
		return t.mountOn(sharedDir, func(point *os.File) error {
			if names, _ := point.Readdirnames(1); len(names) > 0 {
				return fmt.Errorf("it would hide files: %w", fsutil.ErrChanged)
			}
			return unix.Mount(fdPath(int(shared.Fd())), fdPath(int(point.Fd())), "", unix.MS_BIND, "")
		})
	})
}

// MountSecrets deletes the secrets that the plan found on the disk, and mounts each tmpfs as Nomad does.
// It mounts them itself because an agent that built the directory again would add a patched host's new
// files to an old chroot, and run chown as root through the task's symlinks.
func MountSecrets(plan node.SecretsMount) error {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	return forAgent(plan.Dir.Path, func(t taskTree) error {
		unmounted := slices.DeleteFunc(slices.Clone(memoryDirs), func(name string) bool { return !t.isUnmountedDir(name) })
		now, err := listSecrets(plan.Dir.Path, unmounted, nil)
		if err != nil {
			return err
		}
		if now.Files > 0 && now.Digest != plan.Dir.Secrets.Digest {
			return fmt.Errorf("its secrets folder has %w", fsutil.ErrChanged)
		}
		// The secrets folder goes last, since it is the one that the next look goes by.
		if slices.Contains(unmounted, privateDir) && !plan.KeepsPrivate {
			if err := t.mountTmpfs(privateDir, defaultTmpfsMB, nobody); err != nil {
				return err
			}
		}
		return t.mountTmpfs(secretsDir, max(plan.SizeMB, defaultTmpfsMB), nobody)
	})
}

const defaultTmpfsMB = 1

func (t taskTree) isUnmountedDir(name string) bool {
	dir, _ := t.openUnmounted(name)
	return dir != nil && dir.Close() == nil
}

func (t taskTree) mountTmpfs(name string, sizeMB int, owner *user.User) error {
	return t.mountOn(name, func(point *os.File) error {
		// The agent starts a task with the token that it finds, and Vault may give it no other.
		token, tokenErr := fsutil.ReadSmall(fdPath(int(point.Fd())) + "/" + vaultToken)
		if err := fsutil.EmptyDir(point); err != nil {
			return fmt.Errorf("delete the secrets on the disk: %w", err)
		}
		mount := func(more string) error {
			options := fmt.Sprintf("size=%dm,mode=777,uid=%s,gid=%s%s", sizeMB, owner.Uid, owner.Gid, more)
			return unix.Mount("tmpfs", fdPath(int(point.Fd())), "tmpfs", unix.MS_NOEXEC, options)
		}
		// Linux has noswap from 6.4.
		if mount(",noswap") != nil {
			if err := mount(""); err != nil {
				return err
			}
		}
		top, err := fsutil.OpenDirAt(t.task, name)
		if err != nil {
			return err
		}
		defer top.Close()
		if tokenErr == nil {
			err = createIn(top, vaultToken, fs.FileMode(token.Mode), token.Content)
		}
		// Without this file, the agent would mount a second tmpfs over this one.
		return errors.Join(err, createIn(top, tmpfsMarker, 0o644, nil))
	})
}

func createIn(dir *os.File, name string, mode fs.FileMode, content []byte) error {
	file, err := os.OpenFile(fdPath(int(dir.Fd()))+"/"+name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// eraseSecrets empties a task's unmounted secrets folders.
// The files are unlinked, not overwritten, and no copy is kept for undo.
func eraseSecrets(taskDir string) error {
	return inTaskDir(taskDir, func(t taskTree) error {
		for _, name := range memoryDirs {
			dir, err := t.openUnmounted(name)
			if dir != nil {
				err = errors.Join(fsutil.EmptyDir(dir), dir.Close())
			} else if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
				continue
			}
			if err != nil {
				return fmt.Errorf("delete the secrets on the disk: %w", err)
			}
		}
		return nil
	})
}

func ownedByRoot(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) == nil && stat.Uid == 0
}
