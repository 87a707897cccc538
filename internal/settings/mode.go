package settings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/hashicorp/hcl/hcl/ast"

	"github.com/statedoctor/statedoctor/internal/fsutil"
)

const newFile = `# statedoctor's settings, in HCL. Check them with: statedoctor settings
# If this file has a mistake, Nomad still starts, and the hooks only observe.

# true: the hooks only record what they would do. false: they repair.
dry_run = %t

# Which checks the hooks act on. "statedoctor explain" lists them.
# only  = ["cni.stale-reservation"]
# skip  = ["start.vault"]
# allow = ["cni.broken-sandbox"]

# The agent's -config and -data-dir flags, only if "statedoctor status" asks for them.
# config   = ["/etc/nomad.d"]
# data_dir = "/opt/nomad/data"
`

// SetDryRun makes a file say dry_run, and reports whether it had to change it.
// It keeps the rest of the text, and leaves a file with a mistake alone.
func SetDryRun(name string, dryRun bool) (changed bool, err error) {
	src, err := load(name)
	if err != nil {
		return false, err
	}
	if src == nil {
		// With no file, the hooks repair.
		if !dryRun {
			return false, nil
		}
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return false, err
		}
		return true, fsutil.WriteFile(name, 0o644, fmt.Appendf(nil, newFile, dryRun))
	}
	content := string(src)
	switch s, value, err := parse(src); {
	case errors.Is(err, ErrNoMode):
		content = fmt.Sprintf("dry_run = %t\n", dryRun) + content
	case err != nil:
		return false, fmt.Errorf("%s: %w", name, err)
	case s.DryRun == dryRun:
		return false, nil
	default:
		old := value.(*ast.LiteralType).Token
		content = content[:old.Pos.Offset] + strconv.FormatBool(dryRun) + content[old.Pos.Offset+len(old.Text):]
	}
	return true, replace(name, content)
}

// replace keeps the file's owner and mode, and a symlink that leads to it.
func replace(name, content string) error {
	name, err := filepath.EvalSymlinks(name)
	if err != nil {
		return err
	}
	old, err := fsutil.ReadSmall(name)
	if err != nil {
		return err
	}
	temp, err := fsutil.NewTemp(name)
	if err != nil {
		return err
	}
	defer temp.Discard()
	if err := temp.Fill(fsutil.Attributes{Mode: fs.FileMode(old.Mode), UID: old.UID, GID: old.GID}, func(w io.Writer) error {
		_, err := io.WriteString(w, content)
		return err
	}); err != nil {
		return err
	}
	return temp.Rename()
}
