package dropin

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/packaging"
)

const (
	dropInName = "statedoctor.conf"
	// PackagedProgram is where the packages put statedoctor.
	PackagedProgram = "/usr/bin/statedoctor"
	packagedDropIn  = "/usr/share/statedoctor/" + dropInName
	maxDropInBytes  = 1 << 20
)

// file is one of statedoctor's own drop-ins. The zero value is none.
type file struct {
	// linked is a symlink to the package's file, which an upgrade keeps current.
	linked bool
	// content is that of a plain file.
	content string
}

func (m Machine) fileFor(program string) file {
	if _, err := os.Stat(m.path(packagedDropIn)); err == nil && program == PackagedProgram {
		return file{linked: true}
	}
	body := bodyFor(program)
	return file{content: firstLine(body) + "\n" + body}
}

// firstLine is a stored format. Its checksum tells a file that any release wrote from one that the operator wrote or edited.
func firstLine(body string) string {
	return fmt.Sprintf("# Written by `statedoctor hooks`. Format 1, sha256 %x", sha256.Sum256([]byte(body)))
}

// bodyFor is the packaged drop-in with another program. See checkSpelling for the paths that it cannot quote.
func bodyFor(program string) string {
	word := "-" + strings.ReplaceAll(program, "%", "%%")
	if strings.Contains(word, " ") {
		word = `"` + word + `"`
	}
	return strings.ReplaceAll(packaging.DropIn, "=-"+PackagedProgram+" ", "="+word+" ")
}

// hookLines are the lines of the drop-in that run the program.
func hookLines(program string) (lines []string) {
	for line := range strings.Lines(bodyFor(program)) {
		if strings.HasPrefix(line, "Exec") {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// readFile fails for anything that statedoctor did not put there.
func readFile(path string) (file, error) {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return file{}, nil
	case err != nil:
		return file{}, err
	case info.Mode().IsRegular():
		raw, err := fsutil.ReadFile(path, maxDropInBytes)
		if err != nil {
			return file{}, err
		}
		if first, body, _ := strings.Cut(string(raw), "\n"); first == firstLine(body) {
			return file{content: string(raw)}, nil
		}
	default:
		if target, _ := os.Readlink(path); target == packagedDropIn {
			return file{linked: true}, nil
		}
	}
	return file{}, fmt.Errorf("statedoctor did not write %s, or it was edited since, so nothing was changed; move it away, or set dry_run in the settings yourself", path)
}

// checkWritable finds out that a drop-in cannot be written before the settings are changed for it.
func checkWritable(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	temp, err := fsutil.NewTemp(path)
	if err == nil {
		temp.Discard()
	}
	return err
}

// write replaces whatever is at path in one step, and syncs it: the next start may follow a power cut.
func (d file) write(path string) (err error) {
	switch {
	case d.content != "":
		return fsutil.WriteFile(path, 0o644, []byte(d.content))
	case d.linked:
		temp := path + ".tmp" // systemd reads only *.conf.
		_ = os.Remove(temp)   // A run that was killed may have left it.
		if err = os.Symlink(packagedDropIn, temp); err == nil {
			err = os.Rename(temp, path)
		}
	default:
		err = os.Remove(path)
	}
	if err != nil {
		return err
	}
	return fsutil.SyncDir(filepath.Dir(path))
}
