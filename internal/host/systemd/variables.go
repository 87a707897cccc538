package systemd

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/statedoctor/statedoctor/internal/fsutil"
)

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
func (p properties) expand(args []string) []string { return p.fill(args, true) }

// expandSet is expand that also leaves a variable that the unit does not set.
func (p properties) expandSet(args []string) []string { return p.fill(args, false) }

func (p properties) fill(args []string, unsetIsEmpty bool) (expanded []string) {
	if !strings.Contains(strings.Join(args, " "), "$") {
		return args
	}
	env, all := p.variables()
	valueOf := func(written string) string {
		name := strings.Trim(written, "${}")
		// systemd itself sets such as CREDENTIALS_DIRECTORY.
		if value, set := env[name]; set || unsetIsEmpty && all && !strings.HasSuffix(name, "_DIRECTORY") {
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
