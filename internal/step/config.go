package step

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// WriteServers writes a config file that gives the agent its servers' addresses.
// asked says that the operator named the file.
func WriteServers(path string, peers []string, asked bool) (WriteConfig, error) {
	content, err := node.ServersFile(path, peers)
	return WriteConfig{Path: path, Content: content, NamesServers: true, Asked: asked}, err
}

// WriteConfig writes one of the agent's config files. It replaces only a regular file, and only if Env.MayReplace allows that.
type WriteConfig struct {
	Path         string `json:"path"`
	Content      []byte `json:"content"`
	NamesServers bool   `json:"names_servers,omitempty"`
	Asked        bool   `json:"asked,omitempty"`
	// Replaced is nil if there was no file.
	Replaced *fsutil.SavedFile `json:"replaced,omitempty"`
}

var _ = declare[WriteConfig]("write-config", agentMayRun)

func (s WriteConfig) String() string { return "write " + s.Path }
func (WriteConfig) Phase() Phase     { return phaseConfig }

func (s WriteConfig) Effects() []Effect {
	var act Act
	if s.NamesServers {
		act |= NamesServers
	}
	if !s.Asked {
		act |= AddsConfig
	}
	return effect(act, "")
}

func (s WriteConfig) Prepare(env *Env) (Step, error) {
	if len(s.Content) == 0 {
		return s, errors.New("there is nothing to write")
	}
	if target, err := filepath.EvalSymlinks(s.Path); err == nil {
		s.Path = target
	}
	// The rename would put a file in place of a device, or of a link that leads nowhere.
	if info, err := os.Lstat(s.Path); err == nil && !info.Mode().IsRegular() {
		return s, fmt.Errorf("%s is not a regular file, so it is left alone", s.Path)
	}
	switch old, err := fsutil.ReadSmall(s.Path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return s, err
	case !bytes.Equal(old.Content, s.Content) && (!s.NamesServers || !env.MayReplace(old.Content)):
		return s, fmt.Errorf("%s holds other settings, so it is left alone", s.Path)
	default:
		s.Replaced = &old
	}
	return s, nil
}

func (s WriteConfig) Apply(context.Context, *Env) error {
	defer keepFolderTime(s.Path)()
	return fsutil.WriteFile(s.Path, 0o644, s.Content)
}

// keepFolderTime returns a function that puts back the modification time of a file's folder. That
// time is how a restart tells that somebody has removed a config file since the agent started.
func keepFolderTime(path string) (restore func()) {
	dir := filepath.Dir(path)
	before, err := os.Stat(dir)
	return func() {
		if err == nil {
			_ = os.Chtimes(dir, time.Time{}, before.ModTime()) // If it fails, a restart is only more careful.
		}
	}
}

func (s WriteConfig) MayBeMade() bool {
	now, err := fsutil.ReadSmall(s.Path)
	return err == nil && bytes.Equal(now.Content, s.Content)
}

func (s WriteConfig) Revert(context.Context, *Env) error {
	defer keepFolderTime(s.Path)()
	switch now, err := fsutil.ReadSmall(s.Path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case bytes.Equal(now.Content, s.Content):
		if err := fsutil.RemoveFile(s.Path); err != nil {
			return err
		}
	case s.Replaced == nil:
		return fsutil.ErrChanged
	}
	if s.Replaced == nil {
		return nil
	}
	return fsutil.RestoreFile(*s.Replaced)
}

func (s WriteConfig) Reversal(*Env) Reversal {
	r := Reversal{Verb: verbRemove, Object: s.Path}
	if s.Replaced != nil {
		r = restoring(*s.Replaced, "the earlier "+s.Path)
	} else {
		r.Refusal = changedFrom(s.Path, s.Content)
	}
	if s.MayBeMade() {
		r.Refusal = nil
	}
	if s.NamesServers {
		r.Cost = "From its next start, the agent no longer has the servers' addresses that the run wrote to " + s.Path + "."
	}
	return r
}

// RemoveConfig deletes a servers file, if it is a regular file and Env.MayReplace allows that.
type RemoveConfig struct {
	Path  string           `json:"path"`
	Saved fsutil.SavedFile `json:"saved,omitzero"`
}

var _ = declare[RemoveConfig]("remove-config", agentMayRun)

func (s RemoveConfig) String() string  { return "remove " + s.Path }
func (RemoveConfig) Phase() Phase      { return phaseConfig }
func (RemoveConfig) Effects() []Effect { return effect(RemovesServersFile, "") }
func (s RemoveConfig) MayBeMade() bool { return !surelyExists(s.Path) }

func (s RemoveConfig) Prepare(env *Env) (_ Step, err error) {
	if info, err := os.Lstat(s.Path); err == nil && !info.Mode().IsRegular() {
		return s, fmt.Errorf("%s is not a regular file, so it is left alone", s.Path)
	}
	if s.Saved, err = fsutil.ReadSmall(s.Path); err == nil && !env.MayReplace(s.Saved.Content) {
		err = fmt.Errorf("%s holds other settings, so it is left alone", s.Path)
	}
	return s, err
}

func (s RemoveConfig) Apply(context.Context, *Env) error {
	defer keepFolderTime(s.Path)()
	return fsutil.RemoveFile(s.Path)
}

func (s RemoveConfig) Revert(context.Context, *Env) error {
	defer keepFolderTime(s.Path)()
	return fsutil.RestoreFile(s.Saved)
}
func (s RemoveConfig) Reversal(*Env) Reversal { return restoring(s.Saved, s.Path) }
