//go:build e2e

package host

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const sealedEnv = "STATEDOCTOR_HOST_TEST_SEALED"

// sealed runs the calling test again in new mount, network, UTS and PID namespaces, with its own
// /run and /var/lib. It returns the machine in there, and nil outside once that run has ended.
func sealed(t *testing.T) *Host {
	t.Helper()
	if os.Getenv(sealedEnv) != t.Name() {
		self, err := os.Executable()
		must(t, err)
		// The shell stays as init, so that the test is an ordinary process.
		cmd := exec.CommandContext(t.Context(), "unshare", "--mount", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc",
			"sh", "-c", `"$@"; exit $?`, "init", self, "-test.v", "-test.timeout=2m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
		cmd.Env = append(os.Environ(), sealedEnv+"="+t.Name(), "DOCKER_HOST=", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
			t.Fatalf("%v\n%s", err, output)
		}
		return nil
	}
	// The mounts are shared, as under systemd, though only within this namespace.
	sh(t, `mount -t tmpfs run /run; mount -t tmpfs lib /var/lib; mount --make-shared /run; mount --make-shared /var/lib
		ip link set lo up; mkdir -p /var/lib/nomad/alloc /var/lib/nomad/aside`)
	return &Host{AllocDir: "/var/lib/nomad/alloc", AllocMountsDir: "/var/lib/alloc_mounts", StateDir: "/var/lib/nomad/client"}
}

// sh runs a script in which $A and $B are allocation IDs.
func sh(t *testing.T, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Env = append(os.Environ(), "A="+idA, "B="+idB)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// observe insists that every source could be read.
func observe(t *testing.T, h *Host, hints ...Hint) *Facts {
	t.Helper()
	facts := h.Observe(t.Context(), hints)
	s := facts.Sources
	for _, source := range []Source{s.Processes, s.Mounts, s.Namespaces, s.CNI, s.Docker, s.Firewall, s.Directories} {
		if !source.Known() {
			t.Fatalf("%+v", s)
		}
	}
	return facts
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	must(t, poll(t.Context(), 30*time.Second, func() (bool, error) { return condition(), nil }))
}
