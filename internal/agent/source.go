package agent

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/node"
)

// source is one account of how an agent is started: the operator's, a process's, a unit's or the default.
type source struct {
	// flags has the real paths of the config.
	flags agentconf.Flags
	// config has the flags alone if err is set.
	config *agentconf.Config
	err    error
	// process is zero unless the source is a running agent.
	process processes.Agent
}

func (q Query) source(flags agentconf.Flags) *source {
	s := &source{flags: flags}
	if s.config, s.err = q.load(flags); s.err != nil {
		flags.Configs = nil
		bare, _ := q.load(flags) // With no file, only a relative directory could fail.
		s.config = cmp.Or(bare, &agentconf.Config{})
	}
	return s
}

// clientDir is where the source keeps a client's state, or empty if that is not known.
func (s *source) clientDir() string {
	if s.process.StateDB != "" {
		return filepath.Dir(s.process.StateDB)
	}
	return s.config.ClientDir()
}

// locate finds the client in dir, or the source's own if dir is empty.
func (s *source) locate(dir string) (node.Layout, error) {
	// A running agent does not move when its config is edited.
	if dir == "" && s.process.StateDB != "" && !fsutil.Same(s.clientDir(), s.config.ClientDir()) {
		dir = s.process.StateDB
	}
	return s.config.Locate(dir)
}

// hasClient is false for a server, and for a client that has never run.
func (s *source) hasClient() bool {
	_, err := s.locate("")
	return err == nil
}

// keeps reports whether dir, as an operator may type it, is the source's own client.
func (s *source) keeps(dir string) bool {
	layout, err := s.config.Locate(dir)
	return err == nil && fsutil.Same(layout.StateDir(), s.clientDir())
}

// reads reports whether the source loads every one of these files and directories, or the directory that has it.
func (s *source) reads(paths []string) bool {
	return len(paths) > 0 && !slices.ContainsFunc(paths, func(path string) bool {
		return !slices.ContainsFunc(s.flags.Configs, func(own string) bool {
			return fsutil.Same(own, path) || fsutil.Same(filepath.Dir(own), path) || fsutil.Same(own, filepath.Dir(path))
		})
	})
}

// writtenSince reports whether the source's state.db has changed since a time.
func (s *source) writtenSince(t time.Time) bool {
	info, err := os.Stat(filepath.Join(s.clientDir(), "state.db"))
	return err == nil && info.ModTime().After(t)
}
