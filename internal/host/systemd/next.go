package systemd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/fsutil"
)

// Launch is how the unit will next start its agent.
type Launch struct {
	Program, Dir string
	// Args may be secret.
	Args  []string
	Flags AgentFlags
}

// NextLaunch goes by ExecStart, with the unit's variables as they are now. If that runs a wrapper, it
// goes by the running agent, and with none it returns nil.
func NextLaunch(ctx context.Context, u *Unit) (*Launch, error) {
	p, err := show(ctx, u.Name, "WorkingDirectory,Environment,EnvironmentFiles")
	if err != nil {
		return nil, err
	}
	return p.launch(u, runningLaunch(u.MainPID)), nil
}

func (p properties) launch(u *Unit, running *Launch) *Launch {
	if len(u.Start) != 1 {
		return running
	}
	next := &Launch{Program: u.Start[0].Path, Args: p.expand(u.Start[0].Args), Dir: cmp.Or(strings.TrimLeft(p.get("WorkingDirectory"), "!-"), "/")}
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
	next.Flags = agentFlags(next.Args, next.Dir)
	return next
}

// runningLaunch is nil unless the process is an agent. Its Program is the path, which may hold another file by now.
func runningLaunch(pid int) *Launch {
	l := &Launch{Args: runningArgs(pid)}
	program, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	if err != nil || slices.Index(l.Args, "agent") != 1 {
		return nil
	}
	// The name that it was started by may be a symlink, which an upgrade points elsewhere.
	if l.Program = strings.TrimSuffix(program, " (deleted)"); strings.HasPrefix(l.Args[0], "/") {
		l.Program = l.Args[0]
	}
	l.Dir, _ = os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
	l.Flags = agentFlags(l.Args, l.Dir)
	return l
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

var (
	quotedWord   = regexp.MustCompile(`(?:[^\s"']|"[^"]*"|'[^']*')+`)
	quotedPart   = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
	wordVariable = regexp.MustCompile(`^\$\w+$`)
	partVariable = regexp.MustCompile(`\$\{\w+\}`)
)

func unquote(s string) string { return quotedPart.ReplaceAllString(s, "$1$2") }

func words(s string) []string {
	all := quotedWord.FindAllString(s, -1)
	for i := range all {
		all[i] = unquote(all[i])
	}
	return all
}

// expand fills in variables as systemd does: $NAME becomes any number of words, and ${NAME} a part of one.
func (p properties) expand(args []string) (expanded []string) {
	env := map[string]string{}
	for _, assignment := range words(p.get("Environment")) {
		name, value, _ := strings.Cut(assignment, "=")
		env[name] = value
	}
	for _, file := range p["EnvironmentFiles"] {
		path, _, _ := strings.Cut(file, " (ignore_errors=")
		content, _ := fsutil.ReadFile(path, 1<<20) // A file may be optional, or be made by ExecStartPre.
		for line := range strings.Lines(strings.ReplaceAll(string(content), "\\\n", "")) {
			name, value, _ := strings.Cut(line, "=")
			env[strings.TrimSpace(name)] = unquote(strings.TrimSpace(value))
		}
	}
	for _, arg := range args {
		if wordVariable.MatchString(arg) {
			expanded = append(expanded, words(env[arg[1:]])...)
		} else {
			expanded = append(expanded, partVariable.ReplaceAllStringFunc(arg, func(v string) string { return env[v[2:len(v)-1]] }))
		}
	}
	return expanded
}
