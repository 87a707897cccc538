package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/settings"
)

// recordTimeout is the most that writing the record of a start may take.
const recordTimeout = time.Second

// hookState is what a hook needs to leave a record, however it ends.
type hookState struct {
	record     *laststart.Recorder
	recordTime time.Duration
	// hookRan is false if the command line was refused, or only asked for help.
	hookRan bool
	// endTurn is set by the work, which may outlast the hook.
	endTurn atomic.Pointer[func()]
}

func (p *program) beginRecord(hook string) {
	p.record, p.recordTime = laststart.NewRecorder(hook, programVersion(), p.root), recordTimeout
}

func (p *program) finishRecord(line commandLine, failure error) {
	if end := p.endTurn.Load(); end != nil {
		defer (*end)()
	}
	if !p.hookRan && failure == nil {
		return
	}
	if err := p.record.Finish(failure, p.recordTime, func() { p.record.Locate(p.guessClient(line)) }); err != nil {
		p.hookLog(line.command).Printf(logs.Warning, "this start could not be recorded: %s", err)
	}
}

// guessClient finds the data directory for a hook that did not, from a command
// line that may be mistyped. It is empty if nothing names one.
func (p *program) guessClient(line commandLine) (dataDir string, isClient bool) {
	s, _ := settings.Read(filepath.Join(p.root, settings.Path))
	var configs, dirs []string
	var unit string
	for i, arg := range line.args {
		if path, ok := strings.CutPrefix(strings.TrimLeft(arg, "-"), "config="); ok {
			configs = append(configs, path)
		} else if name, ok := strings.CutPrefix(strings.TrimLeft(arg, "-"), "unit="); ok {
			unit = name
		} else if slices.Contains(line.args[:i], "--") && mayBeDir(arg, p.hookRan) {
			dirs = append(dirs, arg)
		}
	}
	// The caller bounds this, together with the writing of the record.
	config, err := agent.FindConfig(context.Background(), p.query(&options{command: line.command, configs: configs, unit: unit, settings: s}))
	if err != nil {
		config = &agentconf.Config{}
	}
	// The value of a mistyped flag looks like DIR, so the config gets its turn too.
	if !p.hookRan || len(dirs) == 0 {
		dirs = append(dirs, "")
	}
	for _, dir := range dirs {
		if layout, err := config.Locate(dir); err == nil {
			return layout.DataDir, true
		}
	}
	if dir := cmp.Or(dirs[len(dirs)-1], config.DataDir); dir != "" {
		dataDir, _ = filepath.Abs(dir)
	}
	return dataDir, false
}

// mayBeDir is false for a file, such as a token's, that is not a state.db.
func mayBeDir(arg string, parsed bool) bool {
	info, err := os.Stat(arg)
	return filepath.Base(arg) == "state.db" || err == nil && info.IsDir() || err != nil && parsed
}
