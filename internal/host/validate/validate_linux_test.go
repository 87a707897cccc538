package validate

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
)

// launch has a shell script for the agent's program, and one config file.
func launch(t *testing.T, script, config string, flags ...string) *systemd.Launch {
	t.Helper()
	dir := t.TempDir()
	l := &systemd.Launch{Program: filepath.Join(dir, "nomad"), Dir: dir, Args: append([]string{"nomad", "agent"}, flags...)}
	l.Flags = agentconf.ParseFlags(l.Args, dir)
	l.Flags.Configs = []string{filepath.Join(dir, "agent.hcl")}
	if err := errors.Join(os.WriteFile(l.Program, []byte("#!/bin/sh\n"+script), 0o755), os.WriteFile(l.Flags.Configs[0], []byte(config), 0o600)); err != nil {
		t.Fatal(err)
	}
	return l
}

func TestTheProgramGetsTheFilesThenWhatIsPendingThenTheFlags(t *testing.T) {
	t.Setenv("NOMAD_TOKEN", "the operator's")
	l := launch(t, `echo "$1 $2 $NOMAD_TOKEN" > got; shift 2; cat "$@" >> got`, "# stored\n",
		"-client", "-server=false", "--data-dir", "/data", "-alloc-dir=/allocs", "-consul-token", "swordfish")
	if err := Config(t.Context(), l, os.Getpid(), [][]byte{[]byte("# pending\n")}); err != nil {
		t.Fatal(err)
	}
	const want = "config validate \n# stored\n# pending\n" + `{"data_dir":"/data","client":{"enabled":true,"alloc_dir":"/allocs"}}`
	if got, err := os.ReadFile(filepath.Join(l.Dir, "got")); string(got) != want {
		t.Errorf("got %q (%v)", got, err)
	}
}

func TestAComplaintIsPlainShortAndHasNoValue(t *testing.T) {
	const config = "name = \"agent\"\nvault { token = \"sword\\\"fish\" }\nserver { encrypt = <<EOT\nhunter22\nEOT\n}\nclient { gc_max_alloc = 100 }\n"
	l := launch(t, `echo WARNING: no mTLS; printf '%s\033[2J sword"fish hunter22 ' "$3"; cat "$3"; yes | head -c 1000000; exit 1`, config)
	err := Config(t.Context(), l, 0, nil)
	if err == nil {
		t.Fatal("it passed")
	}
	said := err.Error()
	for phrase, want := range map[string]bool{
		l.Flags.Configs[0] + `\x1b`: true, "gc_max_alloc": true, "<hidden>": true, "fish": false, "hunter": false, "mTLS": false, "\x1b": false, "\n": false,
	} {
		if strings.Contains(said, phrase) != want || len(said) > 2*maxShown {
			t.Errorf("want %q: %v, in %q", phrase, want, said)
		}
	}
}

func TestOnlyAnOldReleaseIsExcused(t *testing.T) {
	for version, excused := range map[string]bool{"Nomad v1.2.16 (abc)": true, "Nomad v1.3.0": false, "libc.so.6 not found": false} {
		err := Config(t.Context(), launch(t, `[ "$1" = version ] || exit 127; echo '`+version+`'`, ""), 0, nil)
		if err == nil || errors.Is(err, ErrTooOld) != excused {
			t.Errorf("%s: %v", version, err)
		}
	}
}

func TestAProgramThatIsGoneOrHangsIsAFailure(t *testing.T) {
	l := launch(t, "sleep 9999", "")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := Config(ctx, l, 0, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("hanging: %v", err)
	}
	l.Program += ".gone"
	if err := Config(t.Context(), l, 0, nil); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("gone: %v", err)
	}
}

func TestTheProgramRunsAsTheAgentsUser(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can run a program as another user")
	}
	agent := exec.CommandContext(t.Context(), "sleep", "9999")
	agent.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65533, Groups: []uint32{65532}}}
	l := launch(t, `echo "$(id -u) $(id -G) $(cat "$4")"; exit 1`, "", "-client")
	if err := errors.Join(os.Chmod(filepath.Dir(l.Dir), 0o755), os.Chmod(l.Dir, 0o755), agent.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = agent.Wait() })
	if err := Config(t.Context(), l, agent.Process.Pid, nil); err == nil || !strings.Contains(err.Error(), `65534 65533 65532 {"client"`) {
		t.Errorf("got %v", err)
	}
}
