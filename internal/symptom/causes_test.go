package symptom

import (
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

// The messages are put together as Nomad, its plugins and Docker wrap them.
func TestTheMostSpecificCauseWins(t *testing.T) {
	const (
		network = `prerun failed: error="pre-run hook \"network\" failed: failed to configure networking for alloc: `
		launch  = "running driver failed: failed to launch command with executor: rpc error: code = Unknown desc = "
		full    = ": no space left on device"
	)
	for line, want := range map[string]string{
		"write /sys/fs/cgroup/nomad.slice/share.slice/cpuset.cpus" + full:    "refused a change to a cgroup",
		launch + "failed to write 12 to cgroup.procs" + full:                 "refused a change to a cgroup",
		"inotify_add_watch /srv/x" + full:                                    "inotify",
		"Template failed: write /srv/alloc/1/t/secrets/big" + full:           "small tmpfs",
		network + "failed to create namespace: error from unshare" + full:    "limit of namespaces",
		network + "write /run/cni/nomad/172.26.64.2" + full:                  "in memory is full",
		network + "write /var/lib/cni/networks/nomad/172.26.64.2" + full:     "the disk is full",
		`failed to create stdout logfile for "t": open /srv/logs/t.0` + full: "the disk is full",

		network + "something new":                                 "network could not be set up",
		network + `failed to Statfs "/var/run/netns/1"`:           "namespace is gone",
		network + "running [iptables -N X]: Chain already exists": "same firewall chain",
		network + "failed to allocate for range 0: 172.26.64.2 has been allocated to 1, duplicate allocation is not allowed": "old address",
		launch + "something new": "executor could not start",
		launch + "container's cgroup is not empty: 2 process(es) found":                                                     "still in the task's cgroup",
		launch + "failed to identify user nobody2":                                                                          "user does not exist",
		launch + "fork/exec /bin/x: too many open files":                                                                    "open files",
		"failed to start container: API error (409): cannot join network of a non running container: 01":                    "pause container",
		"failed to start container: dial unix /var/run/docker.sock: connect: connection refused":                            "Docker does not answer",
		`prestart hook "logmon" failed: failed to create stdout logfile for "t": open /srv/logs: no such file or directory`: "folder is gone",
		`prestart hook "logmon" failed: timeout while waiting for plugin to start`:                                          "log shipper did not start",
		"error recovering task; cleaning up: failed to decode driver task state: EOF":                                       "stored handle",
		"error recovering task; cleaning up: failed to inspect container for id: No such container":                         "container is gone",
		"found an alloc without any local state, skipping restore":                                                          "no task state",
	} {
		if s := Match(line); s == nil || !strings.Contains(s.Meaning, want) {
			t.Errorf("%s: got %+v, want %q", line, s, want)
		}
	}
}

func TestEverySignCanMatch(t *testing.T) {
	for _, s := range All() {
		for _, phrases := range s.signs {
			if got := Match(strings.Join(phrases, " ")); got == nil || got.Meaning != s.Meaning {
				t.Errorf("%q gives %+v, not %q", phrases, got, s.Meaning)
			}
		}
	}
}

func TestOnlyThePrimaryTableDecidesAnEnding(t *testing.T) {
	for _, s := range slices.Concat(lookalikes, causes, wrappers) {
		for _, phrases := range s.signs {
			for wrapper, want := range map[string]node.Ending{`pre-run hook "network" failed: `: node.EndingNetwork, "": node.EndingSetup} {
				event := Event{Message: wrapper + strings.Join(phrases, " ")}
				event.Type = "Setup Failure"
				// A row of primary that stands before the wrapper's has always decided.
				if before := newMessage(strings.Join(phrases, " ")).first(primary); before != nil {
					continue
				}
				if got, _ := Ending([]Event{event}); got != want {
					t.Errorf("%s: got %q, want %q", event.Message, got, want)
				}
			}
		}
	}
}

func TestAPanicIsExplainedByItsStack(t *testing.T) {
	const crash = "panic: runtime error: invalid memory address or nil pointer dereference\n\ngoroutine 7 [running]:\n"
	const checks = crash + "github.com/hashicorp/nomad/client/allocrunner.(*observer).stop(...)\n" +
		"github.com/hashicorp/nomad/client/allocrunner.(*checksHook).Update(0x1, 0x2)\n"
	for log, want := range map[string][]string{
		checks:                   {"db.bad-record"},
		crash + "main.other()\n": {"alloc.corrupt"},
		"SIGQUIT: quit\nmain.(*Driver).RecoverTask(0x1)\n": nil,
		crash + checks + checks:                            {"alloc.corrupt", "db.bad-record"},
		crash + "client.(*Client).hasLocalState(0x1)\nclient/state.(*BoltStateDB).GetCheckResults(0x1)\n": {"alloc.corrupt"},
	} {
		seen, err := sightingsIn(strings.NewReader(log))
		var got []string
		for _, s := range seen {
			got = append(got, s.Checks[0])
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q (%v), want %q for\n%s", got, err, want, log)
		}
	}
}

func TestDebuggingLinesCountOnlyByThemselves(t *testing.T) {
	const line = "[DEBUG] client.driver_mgr.docker: could not connect to docker daemon\n"
	for log, want := range map[string]int{line: 1, line + "[INFO] client: started client\n": 0} {
		if seen, err := sightingsIn(strings.NewReader(log)); err != nil || len(seen) != want {
			t.Errorf("got %+v (%v) for\n%s", seen, err, log)
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	for b.Loop() {
		Match(`2026-12-25T19:20:18.574Z [INFO]  client.alloc_runner.task_runner: Task event: alloc_id=45766904-d9f0-98d9-6b43-eb45ad97973d task=main type=Started msg="Task started by client" failed=false`)
	}
}
