package systemd

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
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

// variables returns those of the unit that are known, and whether that is all of its own.
func (p properties) variables() (env map[string]string, all bool) {
	env, all = map[string]string{}, true
	for kind, parent := range map[string]string{"State": "/var/lib/", "Configuration": "/etc/", "Runtime": "/run/"} {
		if dirs := strings.Fields(p.get(kind + "Directory")); len(dirs) == 1 {
			env[strings.ToUpper(kind)+"_DIRECTORY"] = parent + dirs[0]
		}
	}
	for _, assignment := range words(p.get("Environment")) {
		name, value, _ := strings.Cut(assignment, "=")
		env[name] = value
	}
	for _, file := range p["EnvironmentFiles"] {
		pattern, optional, _ := strings.Cut(file, " (ignore_errors=")
		paths, _ := filepath.Glob(pattern) // A bad pattern matches no file.
		// A file that must be there and is not may be made by ExecStartPre.
		all = all && (len(paths) > 0 || optional != "no)")
		for _, path := range paths {
			content, err := fsutil.ReadFile(path, 1<<20)
			all = all && err == nil
			for line := range strings.Lines(strings.ReplaceAll(string(content), "\\\n", "")) {
				name, value, _ := strings.Cut(line, "=")
				env[strings.TrimSpace(name)] = unquote(strings.TrimSpace(value))
			}
		}
	}
	return env, all
}

// expand fills in variables as systemd does: $NAME becomes any number of words, and ${NAME} a part of one.
// A variable whose value cannot be known stays as it is written.
func (p properties) expand(args []string) (expanded []string) {
	if !strings.Contains(strings.Join(args, " "), "$") {
		return args
	}
	env, all := p.variables()
	valueOf := func(written string) string {
		name := strings.Trim(written, "${}")
		// systemd itself sets such as CREDENTIALS_DIRECTORY.
		if value, set := env[name]; set || all && !strings.HasSuffix(name, "_DIRECTORY") {
			return value
		}
		return written
	}
	for _, arg := range args {
		if wordVariable.MatchString(arg) {
			expanded = append(expanded, words(valueOf(arg))...)
		} else {
			expanded = append(expanded, partVariable.ReplaceAllStringFunc(arg, valueOf))
		}
	}
	return expanded
}
