package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

func reply(status int, body string, prefixes ...string) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(r.URL.Path, prefix) }) {
			return false
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
		return true
	}
}

// replayed returns what the recorded server says to a request.
func (b *bench) replayed(r *http.Request) *httptest.ResponseRecorder {
	recorded := httptest.NewRecorder()
	b.server.ServeHTTP(recorded, r)
	return recorded
}

func TestNothingIsPrunedWithoutProof(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*bench)
		says    string
	}{
		"no server":             {(*bench).outage, "does not answer"},
		"no leader":             {func(b *bench) { b.intercept(reply(200, `""`, "/v1/status/leader")) }, "no leader"},
		"a proxy's 404":         {func(b *bench) { b.intercept(reply(404, "404 page not found", "/")) }, "answered 404"},
		"a proxy's 404, by ID":  {func(b *bench) { b.intercept(reply(404, "<h1>alloc not found</h1>", "/v1/allocation/")) }, "answered 404"},
		"a login page":          {func(b *bench) { b.intercept(reply(200, "<html>", "/")) }, "not Nomad's"},
		"empty objects":         {func(b *bench) { b.intercept(reply(200, "{}", "/v1/node/", "/v1/allocation/")) }, "other than"},
		"another cluster":       {func(b *bench) { b.intercept(reply(404, "node not found", "/v1/node/")) }, "does not know this node"},
		"no permission":         {func(b *bench) { b.intercept(reply(403, "Permission denied", "/v1/node/")) }, "403"},
		"a hidden namespace":    {func(b *bench) { b.intercept(reply(500, `Unknown allocation "x"`, "/v1/allocation/")) }, "lacks read-job"},
		"a failing server":      {func(b *bench) { b.intercept(reply(500, "rpc error", "/v1/allocation/")) }, "answered 500"},
		"a redirect elsewhere":  {func(b *bench) { b.intercept(redirectAll) }, "answered 302"},
		"an older snapshot":     {func(b *bench) { b.intercept(b.fromEarlier) }, "snapshot restore"},
		"a server that is mute": {func(b *bench) { b.intercept(hangOn("/v1/allocation/")) }, "does not answer"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBench(t, "demo")
			c.arrange(b)
			// The stale address needs no server, and is released all the same.
			result := b.run("repair", "--yes", "--only=alloc.orphaned,cni.stale-reservation")
			result.exits(result.code, "NOT CHECKED server (unavailable)", c.says, "FIXED cni.stale-reservation")
			if result.code != 1 && result.code != 4 {
				t.Errorf("exit code %d", result.code)
			}
			if readState(t, b.stateDB()).Alloc(b.Allocs["orphaned"]) == nil {
				t.Errorf("the allocation was pruned:\n%s", result.stdout)
			}
		})
	}
}

func redirectAll(w http.ResponseWriter, r *http.Request) bool {
	http.Redirect(w, r, "http://elsewhere.invalid"+r.URL.Path, http.StatusFound)
	return true
}

func hangOn(prefix string) func(http.ResponseWriter, *http.Request) bool {
	return func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasPrefix(r.URL.Path, prefix) {
			<-r.Context().Done()
			return true
		}
		return false
	}
}

// fromEarlier answers as the cluster did before it had any allocation.
func (b *bench) fromEarlier(w http.ResponseWriter, r *http.Request) bool {
	w.Header().Set("X-Nomad-Index", "3")
	if strings.HasSuffix(r.URL.Path, "/allocations") {
		fmt.Fprint(w, "[]")
		return true
	}
	return reply(404, "alloc not found", "/v1/allocation/")(w, r)
}

func TestExitCodeTellsCleanFromUnchecked(t *testing.T) {
	b := newBench(t, "demo")
	b.run("repair", "--yes").exits(0)
	b.intercept(reply(403, "Permission denied", "/v1/node/"))
	b.run("scan").exits(4, "nothing found, but not everything could be checked", "Did not run: ", "alloc.orphaned", "--token-file")
	b.run("scan", "--offline").exits(0, "server (skipped): --offline")
}

func TestACopyIsNotJudgedAgainstThisHost(t *testing.T) {
	b := newBench(t, "demo")
	copied := filepath.Join(t.TempDir(), "nomad")
	must(t, os.CopyFS(copied, os.DirFS(b.dataDir())))
	before := b.files()
	b.run("repair", "--yes", copied).exits(4, "not compared with this host")
	b.untouched(before)
	b.finds(demoFaults...)
}

func TestServersAreAskedPolitely(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "demo")
		b.write(b.path("token"), "\ufeffs3cret\r\n")
		var requests, pages atomic.Int32
		b.intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("X-Nomad-Token") != "s3cret" || r.URL.Query().Get("region") != "eu" {
				t.Errorf("%s lacks the token or the region", r.URL)
			}
			if r.URL.Query().Has("stale") && r.URL.Path != "/v1/status/leader" {
				t.Errorf("%s: only the leader may be read stale", r.URL)
			}
			if requests.Add(1)%3 == 0 {
				w.WriteHeader(http.StatusTooManyRequests)
				return true
			}
			if !strings.HasPrefix(r.URL.Path, "/v1/service/") || r.Method != http.MethodGet {
				return false
			}
			// Every registration comes on the third page, after another node's.
			page, _ := strconv.Atoi(r.URL.Query().Get("next_token"))
			if page == 2 {
				pages.Add(1)
				return false
			}
			var registrations []map[string]any
			must(t, json.Unmarshal(b.replayed(r).Body.Bytes(), &registrations))
			for _, registration := range registrations {
				registration["NodeID"] = "elsewhere"
			}
			w.Header().Set("X-Nomad-NextToken", strconv.Itoa(page+1))
			return json.NewEncoder(w).Encode(registrations) == nil
		})
		flags := []string{"--token-file", b.path("token"), "--region=eu", "--format=json"}
		d := b.run(append(flags, "scan")...).exits(1).document()
		if len(d.Findings) != len(demoFaults) || pages.Load() == 0 {
			t.Fatalf("found %v after %d last pages", found(d), pages.Load())
		}
		b.run(append(flags, "repair", "--yes")...).exits(0)
	})
}

func TestATokenReachesNoOutput(t *testing.T) {
	b := newBench(t, "demo")
	b.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		return reply(500, "bad header "+r.Header.Get("X-Nomad-Token"), "/v1/allocation/")(w, r)
	})
	result := b.run("scan", "--token", "s3cret", "--address", "http://user:passw0rd@"+serverHTTP).exits(1, "bad header")
	if out := result.stdout + result.stderr; strings.Contains(out, "s3cret") || strings.Contains(out, "passw0rd") {
		t.Fatal(out)
	}
}

func TestAddresses(t *testing.T) {
	b := newBench(t, "demo")
	b.network.Set("named:4646", b.server)
	for address, want := range map[string]string{
		"named":                 "http://named:4646",
		"named:4646":            "http://named:4646",
		"http://named:4646/ui/": "http://named:4646",
		"stopped-agent:4646":    "http://" + serverHTTP,
	} {
		if server := b.run("scan", "-address", address, "-format", "json").document().Sources[1]; server.Status != "ok" || server.Detail != want {
			t.Errorf("%s: %+v, want %s", address, server, want)
		}
	}
	// An address that answers is not overruled by the config's servers.
	b.network.Set("proxy:4646", http.NotFoundHandler())
	b.run("scan", "--address=proxy").exits(1, "http://proxy:4646 answered 404")
	b.run("scan", "--address=ftp://x").exits(3, "not an http, https or unix address")
}

func TestServersAreFoundThroughConsul(t *testing.T) {
	b := newBench(t, "demo")
	must(t, os.RemoveAll(b.path("etc/nomad.d")))
	b.network.Set("127.0.0.1:8500", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Consul-LastContact", "0")
		w.Header().Set("X-Consul-Index", "1")
		if !reply(200, `[{"Address": "127.0.0.2", "ServicePort": 4647}]`, "/v1/catalog/service/nomad")(w, r) {
			http.NotFound(w, r)
		}
	}))
	b.run("scan", b.dataDir()).exits(1, "alloc.orphaned: state.db keeps")
}
