//go:build e2e

package hosttest

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/host/machine"
)

const sealedEnv = "STATEDOCTOR_HOST_TEST_SEALED"

// Sealed runs the calling test or benchmark again in new mount, network, UTS and PID namespaces, with
// its own /run and /var/lib. It returns the machine in there, and nil outside once that run has ended.
// A benchmark calls it at the top, and measures in sub-benchmarks.
func Sealed(t testing.TB) *machine.Host {
	t.Helper()
	if os.Getenv(sealedEnv) != t.Name() {
		runSealed(t)
		return nil
	}
	// The mounts are shared, as under systemd, though only within this namespace.
	Sh(t, `mount -t tmpfs run /run; mount -t tmpfs lib /var/lib; mount --make-shared /run; mount --make-shared /var/lib
		ip link set lo up; mkdir -p /var/lib/nomad/alloc /var/lib/nomad/aside`)
	return &machine.Host{AllocDir: "/var/lib/nomad/alloc", AllocMountsDir: "/var/lib/alloc_mounts", StateDir: "/var/lib/nomad/client"}
}

// Sh runs a script in which $A and $B are allocation IDs.
func Sh(t testing.TB, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Env = append(os.Environ(), "A="+IDA, "B="+IDB)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

func runSealed(t testing.TB) {
	t.Helper()
	self, err := os.Executable()
	Must(t, err)
	only := "^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
	args, ran := []string{"-test.v", "-test.timeout=2m", "-test.run=" + only}, "--- PASS: "+t.Name()
	_, benchmark := t.(*testing.B)
	if benchmark {
		args, ran = []string{"-test.run=^$", "-test.bench=" + only, "-test.benchtime=3x"}, "ns/op"
	}
	// The shell stays as init, so that the test is an ordinary process.
	unshare := []string{"--mount", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", `"$@"; exit $?`, "init", self}
	cmd := exec.CommandContext(t.Context(), "unshare", append(unshare, args...)...)
	cmd.Env = append(os.Environ(), sealedEnv+"="+t.Name(), "DOCKER_HOST=", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	output, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(output), ran) {
		t.Fatalf("%v\n%s", err, output)
	}
	if benchmark {
		for line := range strings.Lines(string(output)) {
			if strings.HasPrefix(line, t.Name()) {
				fmt.Print(line)
			}
		}
		t.SkipNow() // the figures are those of the sealed run
	}
}
