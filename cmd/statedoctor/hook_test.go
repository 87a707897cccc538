package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const (
	leaderPath = "/v1/status/leader"
	leaderWait = "waiting for a leader"
)

var hooks = []string{"prestart", "poststart"}

// omits fails the test if the command said any of these things.
func (o outcome) omits(phrases ...string) outcome {
	o.t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(o.stdout+o.stderr, phrase) {
			o.t.Fatalf("%q is in the output:\n%s%s", phrase, o.stdout, o.stderr)
		}
	}
	return o
}

// leaderless has the server report no leader until elected returns true for the number of the question.
func (b *bench) leaderless(elected func(asked int64) bool) {
	var asked atomic.Int64
	b.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != leaderPath || elected(asked.Add(1)) {
			return false
		}
		fmt.Fprint(w, `""`)
		return true
	})
}

func TestPrestartAtFirstBoot(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.11.3")
		must(t, os.RemoveAll(b.dataDir()))
		must(t, os.RemoveAll(b.path("var/lib/cni")))
		b.outage()
		before := b.files()
		o := b.run("prestart", "--require-server", "--token-file", b.path("etc/statedoctor/token")).exits(0).omits("error", "warning")
		if strings.Count(o.stdout, "\n") != 1 {
			t.Errorf("want one line, not:\n%s", o.stdout)
		}
		b.untouched(before)
	})
}

func TestHooksExitZeroOnBadInput(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.11.3")
		b.write(b.path("broken.hcl"), "client {")
		before := b.files()
		for _, hook := range hooks {
			for says, args := range map[string][]string{
				"not defined":   {"--no-such-flag"},
				"above zero":    {"--timeout", "0"},
				"invalid value": {"--timeout", "soon"},
				"must be one":   {"--format", "xml"},
				"broken.hcl":    {"--config", b.path("broken.hcl")},
				"absent.hcl":    {"--config", b.path("absent.hcl")},
				"surplus":       {b.dataDir(), "surplus"},
			} {
				b.run(append([]string{hook}, args...)...).exits(0, "error:", says)
			}
		}
		b.onlyRecorded(before)
	})
}

func TestPrestartGoesOnWithoutABadSetting(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "demo")
		b.write(b.path("token"), "NOMAD_TOKEN=hunter2")
		b.run("prestart", "--token-file", b.path("token"), "--ca-cert", b.path("absent.pem")).
			exits(0, "continuing without a setting: token file", "continuing without a setting: TLS files", "cni.stale-reservation").omits("hunter2")
	})
}

func TestPrestartWaitsForALeader(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.11.3")
		b.leaderless(func(asked int64) bool { return asked > 2 })
		b.run("prestart", "--require-server").exits(0, leaderWait, "reports no leader", "has a leader after").omits("error")
	})
}

// logWatcher is a log that calls a function when prestart begins to wait.
type logWatcher struct {
	output
	onWait func()
}

func (w *logWatcher) Write(line []byte) (int, error) {
	if strings.Contains(string(line), leaderWait) {
		w.onWait()
	}
	return w.output.Write(line)
}

func TestPrestartWaitsOutAnOutageWithNoAPI(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.11.3")
		b.outage()
		log := &logWatcher{onWait: func() { b.network.Set(serverRPC, http.NotFoundHandler()) }}
		p := &program{stdout: log, stderr: log, root: b.root, dial: b.network.Dial}
		code := p.run(t.Context(), []string{"prestart", "--require-server"})
		outcome{t: t, code: code, stdout: log.String()}.exits(0, leaderWait, "a server accepts connections again")
	})
}

func TestPrestartFixesBeforeItWaits(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.7.7")
		ctx, stop := context.WithCancel(t.Context())
		// The cancelled context is what SIGINT and SIGTERM become.
		b.leaderless(func(asked int64) bool {
			if asked > 1 {
				stop()
			}
			return false
		})
		b.runContext(ctx, "prestart", "--timeout", "1h", "--require-server").exits(1, "cni.stale-reservation", "defer its Nomad services", leaderWait, "starting without a leader")
	})
}

func TestOnlyRequireServerHoldsTheStartBack(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.11.3")
		b.leaderless(func(int64) bool { return false })
		b.run("prestart").exits(0, "defer its Nomad services").omits(leaderWait)
		deferred := b.files()
		b.run("prestart").exits(0).omits(leaderWait, "defer its")
		b.is(deferred)

		ctx, stop := context.WithCancel(t.Context())
		log := &logWatcher{onWait: stop}
		var stdout strings.Builder
		p := &program{stdout: &stdout, stderr: log, root: b.root, dial: b.network.Dial}
		code := p.run(ctx, []string{"prestart", "--require-server", "--format", "json"})
		if d := (outcome{t, code, stdout.String(), log.String()}).exits(1, "may fail").document(); d.ExitCode != 1 {
			t.Errorf("the document has exit code %d", d.ExitCode)
		}
	})
}

func TestDeferredServicesAreNoDamageAndCanBeUndone(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.11.3")
		want := found(b.run("scan", "--format=json").document())
		before := b.files()
		b.outage()
		b.run("prestart").exits(0, "defer its Nomad services")
		if a := readState(t, b.stateDB()).Alloc(b.Allocs["bridge"]); len(a.DeferredServices) == 0 {
			t.Fatalf("nothing is deferred: %+v", a.Services)
		}
		b.network.Set(serverHTTP, b.server)
		b.finds(want...)
		b.run("undo").exits(0)
		b.is(before)
	})
}

func TestPrestartDoesNotWaitWithoutCause(t *testing.T) {
	for name, bend := range map[string]func(*bench){
		"HTTP port closed": func(b *bench) { b.network.Set(serverHTTP, nil) },
		"token refused": func(b *bench) {
			b.intercept(func(w http.ResponseWriter, _ *http.Request) bool {
				http.Error(w, "Permission denied", http.StatusForbidden)
				return true
			})
		},
		"server in the same agent": func(b *bench) {
			b.outage()
			b.write(b.path("etc/nomad.d/server.hcl"), "server { enabled = true }")
		},
		"no allocation": func(b *bench) {
			b.outage()
			must(b.t, os.Remove(b.stateDB()))
		},
	} {
		runOnFakeClock(t, name, func(t *testing.T) {
			b := newBench(t, "1.11.3")
			bend(b)
			b.run("prestart", "--require-server").exits(0).omits(leaderWait)
		})
	}
}

func TestHooksKeepTheirDeadline(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.11.3")
		b.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			<-r.Context().Done()
			return true
		})
		b.run("poststart", "--timeout", "50ms").exits(0, "the 50ms allowed are over")
		for flags, budget := range map[string]time.Duration{"": 3 * time.Second, "--budget=50ms": 50 * time.Millisecond, "--budget=1m": 3 * time.Second} {
			began := time.Now()
			b.run(strings.Fields("prestart --timeout=1h " + flags)...).exits(0).omits(leaderWait)
			if took := time.Since(began); took > budget || took == 0 {
				t.Errorf("prestart %s took %s, and its budget is %s", flags, took, budget)
			}
		}
	})
}

func TestCrashLoopPilesUpNothing(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "demo")
		b.run("prestart").exits(0, "done in run")
		runs, after := b.runs(), b.files()
		for range 5 {
			b.run("prestart").exits(0).omits("done in run")
		}
		b.is(after)
		if len(runs) != 1 || len(b.runs()) != 1 {
			t.Errorf("the runs were %v, and are %v", runs, b.runs())
		}
	})
}

func TestPoststartGivesUpOnARefusal(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.11.3")
		b.intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path != leaderPath {
				http.Error(w, "Permission denied", http.StatusForbidden)
			}
			return r.URL.Path != leaderPath
		})
		b.run("poststart", "--timeout", "1h").exits(0, "cannot watch the node", "403")
		b.run("poststart", "--offline").exits(0, "--offline")
	})
}
