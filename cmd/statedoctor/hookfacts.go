package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/status"
)

// hooksOf says how the hooks of an agent stand. This machine's say nothing of a copy, which has no agent.
func (p *program) hooksOf(ctx context.Context, o *options, s agent.Status, copied bool) *node.Hooks {
	if copied || s.State == "" {
		return &node.Hooks{Mode: node.HooksUnknown}
	}
	f := &status.Facts{Unit: s.Unit, UnitErr: s.UnitErr, SettingsErr: o.settingsErr}
	// Reading the hooks' config searches the processes again. Unless they are told of one, they find the agent's own.
	if hooks := p.readHooks(f); namesConfig(hooks[0]) || namesConfig(hooks[1]) {
		p.readConfigs(ctx, f, hooks)
	}
	return f.HooksNow()
}

// noteHooksForError puts the hooks in the JSON or the metrics of a scan that has failed.
func (p *program) noteHooksForError(ctx context.Context, o *options) {
	if p.format != formatJSON && p.format != formatPrometheus && p.metricsFile == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, systemd.AskTimeout)
	defer cancel()
	p.document = report.New(nil)
	switch a, err := agent.Find(ctx, p.query(o)); {
	case err == nil:
		p.document.Hooks = p.hooksOf(ctx, o, a.Status(ctx), false)
	case o.dir != "" || len(o.configs) > 0 || errors.Is(err, agent.ErrSeveral):
		// Nothing ties what was asked for to this machine's unit.
		p.document.Hooks = &node.Hooks{Mode: node.HooksUnknown}
	default:
		f := &status.Facts{UnitName: cmp.Or(o.unit, o.settings.Unit, systemd.DefaultUnit), SettingsErr: o.settingsErr}
		p.readUnitFacts(ctx, f)
		p.readConfigs(ctx, f, p.readHooks(f))
		p.document.Hooks = f.HooksNow()
	}
}

func namesConfig(o *options) bool {
	return o != nil && (len(o.configs)+len(o.settings.Config) > 0 ||
		cmp.Or(o.dir, o.unit, o.settings.DataDir, o.settings.StateDir, o.settings.AllocDir) != "")
}

// readHooks fills in f.Hooks from f.Unit. It returns each hook's options, or nil if its line is refused.
func (p *program) readHooks(f *status.Facts) (hooks [2]*options) {
	for i, name := range []string{laststart.Prestart, laststart.Poststart} {
		f.Hooks[i], hooks[i] = p.readHook(f.Unit, name)
	}
	return hooks
}

// readConfigs adds the config that the unit's agent reads, and the one that each hook would.
func (p *program) readConfigs(ctx context.Context, f *status.Facts, hooks [2]*options) {
	f.ConfigsRead = true
	if f.Unit != nil && f.Unit.Agent.Complete {
		f.AgentConfig, f.AgentConfigErr = agent.ConfigOf(p.root, f.Unit.Agent)
	}
	for i, hook := range hooks {
		if hook == nil {
			continue
		}
		// In the unit, a hook finds that unit by itself.
		if f.Unit != nil {
			hook.unit = cmp.Or(hook.unit, f.Unit.Name)
		}
		f.Hooks[i].Config, f.Hooks[i].ConfigErr = agent.FindConfig(ctx, p.query(hook))
	}
}

// readHook reads a hook's line in the unit as the hook would. The options are nil if the line is refused.
func (p *program) readHook(unit *systemd.Unit, name string) (status.Hook, *options) {
	h, args := status.Hook{Name: name}, []string{name}
	if unit != nil {
		h.Line = unit.Hook(name)
	}
	if line := h.Line; line != nil {
		words := strings.Join(line.Args, " ")
		h.Opaque = len(line.Args) < 2 || !strings.Contains(filepath.Base(line.Path), "statedoctor") || strings.Contains(words, "$")
		if h.Opaque {
			args = append(args, visibleLimits(words, name)...)
		} else {
			args = line.Args[1:]
		}
		h.Err = p.checkProgram(line.Path)
	}
	o, err := p.optionsOf(name, args)
	if err != nil {
		h.Err = err
		return h, nil
	}
	h.Policy, h.DryRun, h.Timeout, h.Offline, h.NoHeartbeat, h.RequireServer = o.policy, o.dryRun, o.timeout, o.offline, o.noHeartbeat, o.requireServer
	h.Dir, h.OwnConfig, h.OwnDryRun = o.dir, o.has("config"), o.given["dry-run"] == "true"
	return h, o
}

var (
	// endOfCommand is where a shell goes on to another command, or to a comment.
	endOfCommand = regexp.MustCompile(`;|\||&&|\s#`)
	limitFlag    = regexp.MustCompile(`\s--?(?:((?:dry-run|offline)(?:=\w+)?)|(only|skip|allow)[= ]([\w.,-]+))`)
)

// visibleLimits picks the flags that limit a hook out of a line that only a shell could parse in full.
func visibleLimits(line, hook string) (flags []string) {
	_, rest, _ := strings.Cut(strings.NewReplacer(`"`, "", "'", "").Replace(line), " "+hook)
	for _, m := range limitFlag.FindAllStringSubmatch(endOfCommand.Split(rest, 2)[0], -1) {
		flags = append(flags, "--"+cmp.Or(m[1], m[2]+"="+m[3]))
	}
	return flags
}

// checkProgram says why systemd could not run a program. One that this user cannot see may be fine.
func (p *program) checkProgram(path string) error {
	if !filepath.IsAbs(path) {
		return nil
	}
	switch info, err := os.Stat(filepath.Join(p.root, path)); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist", path)
	case err == nil && (info.IsDir() || info.Mode()&0o111 == 0):
		return fmt.Errorf("%s is not executable", path)
	}
	return nil
}
