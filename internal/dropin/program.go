package dropin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/text"
)

// ownPaths lists the paths of the running program. The one that it was called by comes first: a symlink
// such as /usr/local/bin/statedoctor outlasts the versioned folder that it leads to.
func ownPaths() []string {
	self, err := os.Executable()
	if err != nil {
		return nil
	}
	if called, err := exec.LookPath(os.Args[0]); err == nil && self != PackagedProgram && fsutil.Same(called, self) {
		if called, err = filepath.Abs(called); err == nil {
			return []string{called, self}
		}
	}
	return []string{self}
}

// program picks the path for the drop-in. systemd runs it as root at every start, so it must
// still be there after a reboot, and no other user may be able to change what it leads to.
func (m Machine) program() (path string, err error) {
	if len(m.Programs) == 0 {
		return "", errors.New("cannot tell where this statedoctor is installed; is /proc mounted?")
	}
	for _, path = range m.Programs {
		if err = checkSpelling(path); err == nil {
			err = m.checkWayTo(path)
		}
		if err == nil {
			return path, nil
		}
	}
	// Some systems let a group write to /usr/local.
	better := "/usr/local/bin/statedoctor"
	if strings.HasPrefix(path, "/usr/local/") {
		better = PackagedProgram
	}
	return "", fmt.Errorf("systemd would run %s as root at every start, but %w; install it with `%s`, and run that copy",
		path, err, text.Command("sudo", "install", "-m", "755", path, better))
}

// checkSpelling refuses the characters that systemd does not take in a program's path, however they are quoted.
func checkSpelling(path string) error {
	if !utf8.ValidString(path) || strings.ContainsAny(path, `"'\$`) || strings.ContainsFunc(path, unicode.IsControl) {
		return errors.New(`its path has a quote, a backslash, a $ or a character that cannot be printed`)
	}
	return nil
}

// temporaryDirs are emptied by a reboot or by a cleaner.
var temporaryDirs = []string{"/tmp", "/var/tmp", "/var/cache", "/run", "/dev", "/proc"}

const maxSymlinks = 40

// checkWayTo follows a path as the kernel does, and checks each folder, symlink and file on the way.
func (m Machine) checkWayTo(path string) error {
	at, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		at, rest = filepath.Join(at, rest[0]), rest[1:]
		info, err := os.Lstat(m.path(at))
		if err != nil {
			return err
		}
		if err := checkEntry(at, info); err != nil {
			return err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			continue
		}
		target, err := os.Readlink(m.path(at))
		if err != nil {
			return err
		}
		if links++; links > maxSymlinks {
			return fmt.Errorf("%s is a loop of symlinks", at)
		}
		if at = filepath.Dir(at); filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return nil
}

func checkEntry(path string, info fs.FileInfo) error {
	// The mode of a symlink means nothing. In a sticky folder, such as /nix/store, only its owner can replace an entry.
	sticky := info.IsDir() && info.Mode()&fs.ModeSticky != 0
	othersWrite := info.Mode().Perm()&0o022 != 0 && info.Mode()&fs.ModeSymlink == 0 && !sticky
	switch owner, _ := fsutil.Owner(info); {
	case slices.Contains(temporaryDirs, path), info.IsDir() && (info.Name() == ".cache" || strings.HasPrefix(info.Name(), "go-build")):
		return fmt.Errorf("%s is a temporary folder", path)
	// A caller who is not root and can write the drop-in can run anything as root already.
	case owner != 0 && owner != os.Geteuid():
		return fmt.Errorf("%s belongs to user %d, who could replace it", path, owner)
	case othersWrite:
		return fmt.Errorf("%s has mode %04o, so a user other than root could replace it", path, info.Mode().Perm())
	}
	return nil
}
