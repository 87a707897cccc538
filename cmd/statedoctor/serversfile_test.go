package main

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestWriteServers(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.11.3")
		file := b.path("etc/nomad.d/servers.hcl")
		holds := func(want string) {
			t.Helper()
			if got, err := os.ReadFile(file); err != nil || !strings.Contains(string(got), want) {
				t.Fatalf("want %s in %s: %s (%v)", want, file, got, err)
			}
		}
		peers := func(list string) {
			b.intercept(func(w http.ResponseWriter, r *http.Request) bool {
				return reply(200, list, "/v1/status/peers")(w, r) || reply(403, "Permission denied", "/v1/agent/members")(w, r)
			})
		}
		prestart := func() outcome { return b.run("prestart", "--write-servers", file) }

		prestart().exits(0, "wrote "+serverRPC)
		holds(`servers = ["` + serverRPC + `"]`)
		prestart().exits(0).omits("wrote")

		const three = `servers = ["127.0.0.2:4647", "127.0.0.3:4647", "[::1]:4647"]`
		b.network.Set("127.0.0.3:4647", http.NotFoundHandler())
		b.network.Set("[::1]:4647", http.NotFoundHandler())
		peers(`["[::1]:4647", "127.0.0.3:4647", "127.0.0.2:4647", "unreachable:4647"]`)
		prestart().exits(0, "wrote")
		holds(three)

		for _, bad := range []string{`[]`, `["x:1\"] } acl { enabled = false"]`} {
			peers(bad)
			prestart().exits(0, "was not refreshed")
			holds(three)
		}
		b.network.Set(serverHTTP, nil)
		prestart().exits(0, "was not refreshed: no server could be asked")
		holds(three)

		peers(`["127.0.0.2:4647"]`)
		b.write(file, `client { node_class = "mine" }`)
		prestart().exits(0, "left alone")
		holds("mine")
	})
}

func TestWriteServersReplacesOnlyARegularFile(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.11.3")
		link, target := b.path("servers.hcl"), b.path("target.hcl")
		must(t, os.Symlink(target, link))
		b.run("prestart", "--write-servers", link).exits(0, "not a regular file")
		b.write(target, "")
		b.run("prestart", "--write-servers", link).exits(0, "wrote")
		if to, err := os.Readlink(link); to != target {
			t.Errorf("the link leads to %q (%v)", to, err)
		}
	})
}

func TestWriteServersTakesNoStrangersPeers(t *testing.T) {
	const neighbour = "127.0.0.1:4646"
	for name, c := range map[string]struct {
		status      int
		reply, port string
		says        string
	}{
		"node unknown":             {http.StatusNotFound, "node not found", "4646", "does not know this node"},
		"token refused next door":  {http.StatusForbidden, "Permission denied", "4656", "is another agent"},
		"token refused at its own": {http.StatusForbidden, "Permission denied", "4646", "wrote"},
	} {
		runOnFakeClock(t, name, func(t *testing.T) {
			b := newBench(t, "1.11.3")
			must(t, os.Remove(b.stateDB()))
			b.write(b.path("etc/nomad.d/zz.hcl"), "ports { http = "+c.port+" }")
			b.network.Set(neighbour, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if strings.HasPrefix(r.URL.Path, "/v1/node/") {
					http.Error(w, c.reply, c.status)
					return
				}
				b.server.ServeHTTP(w, r)
			}))
			b.run("prestart", "--write-servers", b.path("servers.hcl")).exits(0, c.says)
		})
	}
}

func TestAnExpiredServersFileShowsNoOutage(t *testing.T) {
	const query = `server_join { retry_join = ["provider=aws"] }`
	for name, c := range map[string]struct {
		join                     string
		edited, confirmed, waits bool
	}{
		"expired":           {join: query},
		"confirmed since":   {join: query, confirmed: true, waits: true},
		"edited by hand":    {join: query, edited: true, waits: true},
		"and with no query": {waits: true},
	} {
		runOnFakeClock(t, name, func(t *testing.T) {
			b := newBench(t, "1.11.3")
			file, undeferred := b.path("etc/nomad.d/servers.hcl"), contentOf(t, b.stateDB())
			b.run("prestart", "--write-servers", file).exits(0, "wrote")
			b.write(b.path("etc/nomad.d/client.hcl"), "client { "+c.join+" }")
			if c.edited {
				b.write(file, contentOf(t, file)+"# mine\n")
			}
			must(t, os.Chtimes(file, time.Time{}, time.Now().Add(-2*time.Hour)))
			if c.confirmed {
				b.run("prestart", "--write-servers", file).exits(0).omits("wrote")
			}
			b.outage()
			b.write(b.stateDB(), undeferred)
			found := decoded[struct{ Findings []struct{ Check string } }](b.run("scan", "--format=json")).Findings
			if waits := slices.Contains(found, struct{ Check string }{"start.no-servers"}); waits != c.waits {
				t.Errorf("the findings are %v", found)
			}
		})
	}
}
