package systemd

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/fsutil"
)

// launchProperties are those that ExecStart's variables and relative paths depend on.
const launchProperties = "WorkingDirectory,Environment,EnvironmentFiles,StateDirectory,ConfigurationDirectory,RuntimeDirectory"

// Launch is how the unit will next start its agent.
type Launch struct {
	Program, Dir string
	// Args may be secret.
	Args  []string
	Flags agentconf.Flags
}

// NextLaunch goes by ExecStart, with the unit's variables as they are now. If that runs a wrapper, it
// goes by the running agent, and with none it returns nil.
func NextLaunch(ctx context.Context, u *Unit) (*Launch, error) {
	p, err := show(ctx, u.Name, launchProperties)
	if err != nil {
		return nil, err
	}
	return p.launch(u, runningLaunch(u.MainPID)), nil
}

func (p properties) launch(u *Unit, running *Launch) *Launch {
	if len(u.Start) != 1 {
		return running
	}
	next := &Launch{Program: u.Start[0].Path, Args: p.expand(u.Start[0].Args), Dir: p.workingDirectory()}
	if found, err := exec.LookPath(next.Program); err == nil {
		next.Program = found
	}
	if slices.Index(next.Args, "agent") != 1 || isScript(next.Program) {
		return running
	}
	// systemctl splits an argument that has a space, and the process has it whole.
	if running != nil && strings.Join(running.Args, " ") == strings.Join(next.Args, " ") {
		next.Args = running.Args
	}
	if next.Dir == "~" && running != nil {
		next.Dir = running.Dir
	} else if _, err := os.Stat(next.Dir); err != nil && !strings.HasPrefix(p.get("WorkingDirectory"), "/") {
		// The unit marks its directory as optional.
		next.Dir = "/"
	}
	next.Flags = agentconf.ParseUnexpandedFlags(next.Args, next.Dir)
	return next
}

// runningLaunch is nil unless the process is an agent. Its Program is the path, which may hold another file by now.
func runningLaunch(pid int) *Launch {
	l := &Launch{Args: runningArgs(pid)}
	if slices.Index(l.Args, "agent") != 1 {
		return nil
	}
	program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)) // Only its owner may read it.
	// The name that it was started by may be a symlink, which an upgrade points elsewhere.
	if l.Program = strings.TrimSuffix(program, " (deleted)"); strings.HasPrefix(l.Args[0], "/") {
		l.Program = l.Args[0]
	}
	l.Dir, _ = os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
	l.Flags = agentconf.ParseFlags(l.Args, l.Dir)
	return l
}

// wrappedFlags is what can be read of the agent's flags when another program starts it: in that
// program's arguments, or else on the one line of a script that runs an agent. There may be more.
func (p properties) wrappedFlags(c Command) agentconf.Flags {
	line := strings.Join(c.Args, " ")
	if !slices.Contains(c.Args, "agent") {
		line = agentLineOf(c)
	}
	// A script may set variables and change its directory, so only what is spelled out counts.
	flags := agentconf.ParseUnexpandedFlags(p.expandSet(words(line)), "")
	flags.Complete = false
	return flags
}

var agentLine = regexp.MustCompile(`(?im)^[^#\n]*nomad[^\s]*\s+agent\s[^#;&|<>\n]*`)

// agentLineOf is empty unless the command is a script, or a shell and its script, with just one such line.
func agentLineOf(c Command) string {
	script := c.Path
	if strings.HasSuffix(c.Path, "sh") && !isScript(script) && len(c.Args) > 1 {
		script = c.Args[1]
	}
	content, _ := fsutil.ReadFile(script, 64<<10) // What is unreadable or larger has no line.
	if lines := agentLine.FindAllString(strings.ReplaceAll(string(content), "\\\n", " "), 2); len(lines) == 1 {
		return lines[0]
	}
	return ""
}

func isScript(program string) bool {
	f, err := os.Open(program)
	if err != nil {
		return false
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, 2))
	return string(start) == "#!"
}
