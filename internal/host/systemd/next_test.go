package systemd

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/agentconf"
)

func TestNextLaunch(t *testing.T) {
	dir := t.TempDir()
	script, variables := filepath.Join(dir, "wrapper"), filepath.Join(dir, "env")
	if err := errors.Join(os.WriteFile(script, []byte("#!/bin/sh\n"), 0o755),
		os.WriteFile(variables, []byte("# OPTIONS=-config /old\nOPTIONS=\"-config /a \\\n -config=/b\"\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	running := &Launch{Program: "/old/nomad", Dir: "/was", Args: []string{"/new/nomad", "agent", "-config", "/my files"}, Flags: agentconf.Flags{Configs: []string{"/my files"}}}
	for name, c := range map[string]struct{ line, unit, want string }{
		"an edited unit":        {"/new/nomad agent -config /next", "", "/new/nomad in /: /next"},
		"a relative path":       {"/new/nomad agent -config conf", "WorkingDirectory=" + dir, "/new/nomad in " + dir + ": " + dir + "/conf"},
		"an optional folder":    {"/new/nomad agent -config conf", "WorkingDirectory=!/no/such", "/new/nomad in /: /conf"},
		"the home directory":    {"/new/nomad agent -config conf", "WorkingDirectory=~", "/new/nomad in /was: /was/conf"},
		"a path with a space":   {"/new/nomad agent -config /my files", "", "/new/nomad in /: /my files"},
		"variables":             {"/new/nomad agent -config ${TOP}/d $MORE $UNSET", `Environment=TOP=/t "MORE=-config /m"`, "/new/nomad in /: /t/d,/m"},
		"a file of variables":   {"/new/nomad agent $OPTIONS", "Environment=OPTIONS=-dev\nEnvironmentFiles=" + variables + " (ignore_errors=no)", "/new/nomad in /: /a,/b"},
		"a shell":               {"/bin/sh -c exec nomad agent -config /next", "", "/old/nomad in /was: /my files"},
		"a script in its place": {script + " agent -config /next", "", "/old/nomad in /was: /my files"},
	} {
		args := strings.Fields(c.line)
		l := parseProperties(c.unit).launch(&Unit{Start: []Command{{Path: args[0], Args: args}}}, running)
		if got := l.Program + " in " + l.Dir + ": " + strings.Join(l.Flags.Configs, ","); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestFlagsOfAStoppedUnit(t *testing.T) {
	dir := t.TempDir()
	script := func(name, content string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
		return path
	}
	wrapper := script("wrapper", "#!/bin/sh\n# nomad agent -config /old\nexec \"$NOMAD\" agent \\\n -config '/a b' -config $OWN -config rel -config=${SET}/d >/log\n")
	twice := script("twice", "#!/bin/sh\nif x; then nomad agent -config /a\nelse nomad agent -config /b\nfi\n")
	for name, c := range map[string]struct{ line, unit, want string }{
		"systemd's directories": {"/bin/nomad agent -config ${CONFIGURATION_DIRECTORY} -config ${CREDENTIALS_DIRECTORY}/t", "ConfigurationDirectory=n", "/etc/n and more"},
		"an optional file":      {"/bin/nomad agent -config /a $MORE", "EnvironmentFiles=/no/such (ignore_errors=yes)", "/a"},
		"a file yet to be made": {"/bin/nomad agent -config /a $MORE", "EnvironmentFiles=/no/such (ignore_errors=no)", "/a and more"},
		"a shell":               {`/bin/sh -c exec nomad agent -config "/a" -config $OWN`, "", "/a and more"},
		"a script":              {wrapper, "Environment=SET=/s", "/a b,/s/d and more"},
		"a shell and a script":  {"/bin/sh " + wrapper, "", "/a b and more"},
		"a script that chooses": {twice, "", " and more"},
	} {
		flags := parseProperties(c.unit + "\nExecStart={ path=" + strings.Fields(c.line)[0] + " ; argv[]=" + c.line + " ; ignore_errors=no" + tail).unit(nil).Agent
		got := strings.Join(flags.Configs, ",")
		if !flags.Complete {
			got += " and more"
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAUnitsConsulVariablesAreRead(t *testing.T) {
	if env := parseProperties("Environment=HOME=/ CONSUL_HTTP_ADDR=a:1").unit(nil).Agent.ConsulEnv; len(env) != 1 || env["CONSUL_HTTP_ADDR"] != "a:1" {
		t.Errorf("got %q", env)
	}
}
