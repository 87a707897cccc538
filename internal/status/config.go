package status

import (
	"cmp"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/settings"
)

// judgeConfig compares what the hooks read with what the unit's agent does.
func judgeConfig(f *Facts) (items []Item) {
	if f.AgentConfigErr != nil {
		return []Item{item(Error, "The agent's own config cannot be read: "+f.AgentConfigErr.Error()+".", "Correct it before the next start, which it may prevent.")}
	}
	for _, h := range f.Hooks {
		if problem := f.configProblem(h); problem != nil {
			return []Item{*problem}
		}
	}
	dir := f.Hooks[0].dataDir()
	if f.AgentConfig == nil {
		return []Item{item(Notice, "The hooks look at "+dir+". The agent's command line could not be read, so that was not compared with it.", "")}
	}
	return orOK(nil, "The hooks read the agent's config, and look at "+dir+".")
}

func (h Hook) dataDir() string {
	if layout, err := h.Config.Locate(h.Dir); err == nil {
		return layout.DataDir
	}
	return cmp.Or(h.Dir, h.Config.DataDir)
}

func (f *Facts) configProblem(h Hook) *Item {
	var message string
	level, agent := Error, f.AgentConfig
	switch {
	case h.Err != nil && h.Config == nil && h.ConfigErr == nil:
		return new(item(Unknown, "It was not checked, since "+h.Name+" cannot run.", ""))
	case h.ConfigErr != nil:
		message = h.Name + " cannot read its config: " + h.ConfigErr.Error() + "."
	case h.dataDir() == "":
		message = h.Name + " finds no data_dir in the config that it reads, so it checks nothing."
	case agent == nil:
		return nil
	case !fsutil.Same(h.dataDir(), agent.DataDir):
		message = h.Name + " looks at " + h.dataDir() + ", but the agent uses " + cmp.Or(agent.DataDir, "another directory") + "."
	case !sameDirs(h.Config, agent, h.dataDir()):
		message = h.Name + " and the agent have different state or allocation directories."
	case !sameSettings(*h.Config, *agent):
		level, message = Warning, h.Name+" reads "+pathList(h.Config)+", but the agent reads "+pathList(agent)+", which sets other values."
	default:
		return nil
	}
	return new(item(level, message, f.configAdvice(h)))
}

func pathList(c *agentconf.Config) string { return cmp.Or(strings.Join(c.Paths, " and "), "no config") }

func sameDirs(a, b *agentconf.Config, dataDir string) bool {
	state, alloc := filepath.Join(dataDir, "client"), filepath.Join(dataDir, "alloc")
	return fsutil.Same(cmp.Or(a.StateDir, state), cmp.Or(b.StateDir, state)) && fsutil.Same(cmp.Or(a.AllocDir, alloc), cmp.Or(b.AllocDir, alloc))
}

// sameSettings compares all but where the files are, and the directories.
func sameSettings(a, b agentconf.Config) bool {
	if slices.EqualFunc(a.Paths, b.Paths, fsutil.Same) {
		return true
	}
	b.Paths, b.DataDir, b.StateDir, b.AllocDir = a.Paths, a.DataDir, a.StateDir, a.AllocDir
	return reflect.DeepEqual(a, b)
}

func (f *Facts) configAdvice(h Hook) string {
	const finds = ". The hooks find the agent's own by themselves."
	switch {
	case f.AgentConfig == nil:
		return "The unit does not show how it starts the agent. Set config, and data_dir if the agent gets -data-dir, in " + settings.Path + "."
	case h.OwnConfig || h.Dir != "":
		return "Remove DIR and --config from the hooks' lines in the unit" + finds
	}
	return "Remove config, data_dir, state_dir and alloc_dir from " + settings.Path + finds
}
