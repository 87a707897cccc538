// Package status judges whether the hooks protect a node, and says what to do if they do not.
package status

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Facts is all that Judge goes by.
type Facts struct {
	Now      time.Time
	UnitName string
	// Unit is nil if UnitErr is set.
	Unit    *systemd.Unit
	UnitErr error
	// AgentConfig is what the unit's agent reads, with its flags applied. It is nil if that is not known.
	AgentConfig    *agentconf.Config
	AgentConfigErr error

	// Hooks has prestart and then poststart.
	Hooks       [2]Hook
	SettingsErr error
	// ConfigsRead says that AgentConfig and each hook's Config were looked for.
	ConfigsRead bool

	// Node is nil if NodeErr is set.
	Node    *node.Node
	NodeErr error
	// OnlyThroughAgent says that the way to the servers leads through the local agent.
	OnlyThroughAgent bool

	HasToken bool
	// IgnoredErr is a token file, TLS file or address that the hooks have to do without.
	IgnoredErr error
	// Rights is nil if the servers could not be asked.
	Rights    *cluster.Rights
	RightsErr error

	LastStart    *node.LastStart
	LastStartErr error
}

// Hook is a hook as the unit and the settings file would run it. If the unit
// does not, it is as the shipped drop-in would.
type Hook struct {
	Name string
	// Line is nil if the unit does not run it.
	Line *systemd.Command
	// Opaque says that a script or a variable hides its flags.
	Opaque bool
	// Err is why it cannot run: a missing program, or a command line that is refused.
	Err error

	gate.Policy
	DryRun                              bool
	Timeout                             time.Duration
	Offline, NoHeartbeat, RequireServer bool
	// Dir is its DIR argument, and the other two say that its line has --config or --dry-run.
	Dir                  string
	OwnConfig, OwnDryRun bool
	// Config is nil if ConfigErr is set.
	Config    *agentconf.Config
	ConfigErr error
}

// Level is how an item stands.
type Level string

// The levels. An error means that the node is not protected, and a warning that the protection has a gap.
const (
	OK      Level = "ok"
	Notice  Level = "notice"
	Unknown Level = "unknown"
	Warning Level = "warning"
	Error   Level = "error"
)

// Item is one thing that was looked at. A name may occur more than once.
type Item struct {
	Name     string   `json:"name"`
	Level    Level    `json:"status"`
	Message  string   `json:"message"`
	Advice   string   `json:"advice,omitempty"`
	Commands []string `json:"commands,omitempty"`
}

// Status is the verdict.
type Status struct {
	// Protected says that the next start will be checked and repaired, and that nothing known defeats that.
	Protected bool            `json:"protected"`
	Mode      node.HookMode   `json:"mode"`
	Unit      string          `json:"unit"`
	Items     []Item          `json:"items"`
	LastStart *node.LastStart `json:"last_start"`
}

// Has reports whether any item is at this level.
func (s *Status) Has(level Level) bool {
	return slices.ContainsFunc(s.Items, func(i Item) bool { return i.Level == level })
}

// areas are the things that are looked at, in order. Each returns at least one item, or none if it does not apply.
var areas = []struct {
	name  string
	judge func(*Facts) []Item
}{
	{"hooks", judgeHooks}, {"settings", judgeSettings}, {"timeouts", judgeTimeouts}, {"stop", judgeStop},
	{"config", judgeConfig}, {"servers", judgeServers}, {"token", judgeToken}, {"last-start", judgeLastStart},
}

// Judge does no I/O, apart from comparing paths.
func Judge(f *Facts) *Status {
	s := &Status{Mode: f.mode(), Unit: f.UnitName, LastStart: f.LastStart}
	for _, area := range areas {
		for _, item := range area.judge(f) {
			item.Name = area.name
			s.Items = append(s.Items, item)
		}
	}
	s.Protected = s.Mode == node.HooksRepair && !s.Has(Error)
	return s
}

func item(level Level, message, advice string, commands ...string) Item {
	return Item{Level: level, Message: message, Advice: advice, Commands: commands}
}

// orOK returns the items, or one that says that all is well.
func orOK(items []Item, message string) []Item {
	if len(items) == 0 {
		return []Item{item(OK, message, "")}
	}
	return items
}
