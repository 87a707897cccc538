// Package systemd reads, stops and starts the agent's unit through systemctl.
package systemd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// DefaultUnit is the unit of Nomad's packages.
const DefaultUnit = "nomad.service"

// AskTimeout bounds one question to systemd, which is slow during a boot.
const AskTimeout = 10 * time.Second

// Booted reports whether systemd runs this machine, by the test of sd_booted(3).
func Booted() bool {
	booted, _ := fsutil.Exists("/run/systemd/system")
	return booted
}

// AwaitsRestart reports whether a SubState is one of those between a crash and the automatic restart.
func AwaitsRestart(subState string) bool { return strings.Contains(subState, "auto-restart") }

// ErrNoUnit means that systemd answered, and has no unit of that name.
var ErrNoUnit = errors.New("systemd has no such unit")

// Unit is a service as systemd has it loaded.
type Unit struct {
	Name string
	// LoadState, ActiveState, SubState and Result are systemd's words.
	LoadState, ActiveState, SubState, Result string

	File    string
	DropIns []string
	// NeedsReload says that the files have changed since systemd read them.
	NeedsReload bool

	// User is empty if the unit does not name one.
	User string

	MainPID int
	// HasJob says that systemd is to start or stop it, once the units that come before are done.
	HasJob bool
	// Restarts counts automatic restarts since the unit was last started by hand.
	Restarts int
	// MainExited is when the last main process ended, and Activated is when the unit last
	// ceased to be inactive or failed. Each is a time since the boot, or zero.
	MainExited, Activated time.Duration
	// RestartDelay is RestartSec.
	RestartDelay time.Duration
	// A timeout of zero is no limit.
	StartTimeout, StopTimeout time.Duration
	// RefusesManual says that RefuseManualStart or RefuseManualStop is set.
	RefusesManual bool

	StartPre, Start, StartPost []Command
	// Agent has the flags of the running agent, or else those of ExecStart.
	Agent agentconf.Flags
	// Stop is for node.Settings.StopEffect.
	Stop node.UnitStop
}

// Command is one Exec line. Its arguments may be secret. systemctl does not
// quote them, so one that has a space in it comes out as two.
type Command struct {
	Path string
	Args []string
	// IgnoresErrors says that the line starts with "-".
	IgnoresErrors bool
}

// Hook returns the line that runs `statedoctor prestart` or `statedoctor poststart`, or nil.
func (u *Unit) Hook(name string) *Command {
	lines := u.StartPre
	if name == "poststart" {
		lines = u.StartPost
	}
	for i, c := range lines {
		if slices.Contains(c.Args, name) && strings.Contains(strings.Join(c.Args, " "), "statedoctor") {
			return &lines[i]
		}
	}
	return nil
}

// EndedInRestart reports whether the last thing that the unit did was to wait for an automatic restart.
// Result does not tell a crash from a stop, at which Nomad exits with 1. But only that wait
// activates a unit as soon as its process has ended.
func (u *Unit) EndedInRestart() bool {
	after := u.Activated - u.MainExited
	return u.MainExited != 0 && after >= 0 && after < max(u.RestartDelay, 100*time.Millisecond)
}

// stoppedWith are the properties that name the units to which a stop spreads.
var stoppedWith = []string{"RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf", "PropagatesStopTo"}

const unitProperties = "Id,LoadState,ActiveState,SubState,Result,FragmentPath,DropInPaths,NeedDaemonReload," +
	"Job,User,RestartUSec,MainPID,NRestarts,TimeoutStartUSec,TimeoutStopUSec,RefuseManualStart,RefuseManualStop,KillMode,KillSignal," +
	"ExecMainExitTimestampMonotonic,InactiveExitTimestampMonotonic," + launchProperties + "," +
	"ExecStartPre,ExecStart,ExecStartPost,ExecStop,ExecStopPost"

// Read asks the system's manager about a service. It needs no privileges.
func Read(ctx context.Context, name string) (*Unit, error) {
	if name == "" || strings.ContainsAny(name, "*?[/") {
		return nil, fmt.Errorf("%q is not the name of one unit", name)
	}
	p, err := show(ctx, name, unitProperties+","+strings.Join(stoppedWith, ","))
	if err != nil {
		return nil, err
	}
	if p.get("LoadState") == "not-found" {
		return nil, fmt.Errorf("%w: %s", ErrNoUnit, p.get("Id"))
	}
	u := p.unit(runningLaunch(p.number("MainPID")))
	for _, relation := range stoppedWith {
		for other := range strings.FieldsSeq(p.get(relation)) {
			state, err := show(ctx, other, "ActiveState")
			if err != nil {
				return nil, err
			}
			if s := state.get("ActiveState"); s != "inactive" && s != "failed" && !slices.Contains(u.Stop.Dependents, other) {
				u.Stop.Dependents = append(u.Stop.Dependents, other)
			}
		}
	}
	return u, nil
}

func runningArgs(pid int) []string {
	// A stopped unit has no process, and one that waits for a dead mount may never answer.
	raw, _ := machine.Within(time.Second, func() ([]byte, error) { return os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) })
	return strings.Split(strings.TrimSuffix(string(raw), "\x00"), "\x00")
}

// properties are the lines of `systemctl show`. An Exec property has one for each command.
type properties map[string][]string

func show(ctx context.Context, unit, names string) (properties, error) {
	args := []string{"show", "--property=" + names, "--", unit}
	// A hook may run in a user's service.
	if own := FindOwn(); own != nil && own.Name == unit && managerPID() != 1 {
		args = slices.Insert(args, 0, "--user")
	}
	out, err := run(command(ctx, "systemctl", args...))
	return parseProperties(out), err
}

func parseProperties(out string) properties {
	p := properties{}
	for line := range strings.Lines(out) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		p[name] = append(p[name], value)
	}
	return p
}

func (p properties) get(name string) string { return strings.Join(p[name], " ") }

func (p properties) number(name string) int {
	n, _ := strconv.Atoi(p.get(name)) // older releases lack some
	return n
}

func (p properties) instant(name string) time.Duration {
	microseconds, _ := strconv.ParseInt(p.get(name+"TimestampMonotonic"), 10, 64) // zero if it has not happened
	return time.Duration(microseconds) * time.Microsecond
}

func (p properties) workingDirectory() string {
	return cmp.Or(strings.TrimLeft(p.get("WorkingDirectory"), "!-"), "/")
}

func (p properties) unit(running *Launch) *Unit {
	u := &Unit{
		Name: p.get("Id"), LoadState: p.get("LoadState"), ActiveState: p.get("ActiveState"), SubState: p.get("SubState"),
		Result: p.get("Result"),
		File:   p.get("FragmentPath"), DropIns: strings.Fields(p.get("DropInPaths")), NeedsReload: p.get("NeedDaemonReload") == "yes",
		HasJob: p.number("Job") != 0, User: p.get("User"), MainPID: p.number("MainPID"), Restarts: p.number("NRestarts"), RestartDelay: timespan(p.get("RestartUSec")),
		StartTimeout: timespan(p.get("TimeoutStartUSec")), StopTimeout: timespan(p.get("TimeoutStopUSec")),
		RefusesManual: p.get("RefuseManualStart") == "yes" || p.get("RefuseManualStop") == "yes",
		StartPre:      p.commands("ExecStartPre"), Start: p.commands("ExecStart"), StartPost: p.commands("ExecStartPost"),
	}
	u.MainExited, u.Activated = p.instant("ExecMainExit"), p.instant("InactiveExit")
	if running != nil {
		u.Agent = running.Flags
	} else if next := p.launch(u, nil); next != nil {
		u.Agent = next.Flags
	} else if len(u.Start) > 0 {
		u.Agent = p.wrappedFlags(u.Start[0])
	}
	variables, _ := p.variables()
	u.Agent.ConsulEnv = agentconf.ConsulVariables(maps.All(variables))
	u.Stop = node.UnitStop{
		Unit: u.Name, KillMode: p.get("KillMode"), Signals: []int{p.number("KillSignal")}, Dev: u.Agent.Dev, Server: u.Agent.Server,
	}
	for _, c := range slices.Concat(p.commands("ExecStop"), p.commands("ExecStopPost")) {
		if signal := signalOfKill(c); signal != 0 {
			u.Stop.Signals = append(u.Stop.Signals, signal)
		} else if strings.Contains(strings.Join(c.Args, " "), "drain") {
			u.Stop.DrainCommand = true
		} else {
			u.Stop.Programs = append(u.Stop.Programs, c.Path)
		}
	}
	return u
}

// commands parses lines like "{ path=/bin/x ; argv[]=/bin/x a ; ignore_errors=no ; ... }".
func (p properties) commands(name string) (commands []Command) {
	for _, line := range p[name] {
		path, rest, ok := strings.Cut(strings.TrimPrefix(line, "{ path="), " ; argv[]=")
		if !ok {
			continue
		}
		args, rest, _ := strings.Cut(rest, " ; ignore_errors=")
		words := strings.Fields(args)
		if after, ok := strings.CutPrefix(args, path+" "); ok {
			words = append([]string{path}, strings.Fields(after)...) // The path may have a space in it.
		}
		commands = append(commands, Command{Path: path, Args: words, IgnoresErrors: strings.HasPrefix(rest, "yes")})
	}
	return commands
}

// signalOfKill is the signal of `kill [-s] [SIGNAL] $MAINPID` if it is SIGINT or SIGTERM, or else 0.
func signalOfKill(c Command) int {
	last := len(c.Args) - 1
	if filepath.Base(c.Path) != "kill" || last < 1 || strings.Trim(c.Args[last], "${}") != "MAINPID" {
		return 0
	}
	name := strings.TrimPrefix(strings.Join(c.Args[1:last], " "), "-s ")
	return map[string]int{"INT": 2, "2": 2, "TERM": 15, "15": 15, "": 15}[strings.TrimPrefix(strings.TrimPrefix(name, "-"), "SIG")]
}

// timespan parses "1min 30s". "infinity", and anything of a day or more, gives zero.
func timespan(s string) time.Duration {
	d, _ := time.ParseDuration(strings.NewReplacer(" ", "", "min", "m").Replace(s))
	return d
}

func command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := machine.Command(ctx, program, args...)
	machine.Detach(cmd)
	return cmd
}

// run returns a command's output, or an error with the first line of its complaint.
func run(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		first, _, _ := bytes.Cut(bytes.TrimSpace(exit.Stderr), []byte("\n"))
		err = errors.New(string(first))
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd.Args[0], err)
	}
	return string(out), nil
}
