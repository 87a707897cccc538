//go:build e2e

package firewall

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

var iptablesBackends = []node.Backend{node.IPTablesLegacy, node.IPTablesNFT}

func allocID(i int) string { return fmt.Sprintf("%08x%s", i, IDA[8:]) }

// load replaces the firewall with the rules of n allocations, each with a TCP and a UDP port, as the
// plugins write them. Each shared chain starts with a rule of someone else's.
func load(t testing.TB, backend node.Backend, n int) {
	t.Helper()
	var chains, nat, filter strings.Builder
	for i := range n {
		a := attachment{node.BridgeNetwork, allocID(i)}
		names := a.chainNames()
		expand := strings.NewReplacer("$MASQ", names[0], "$DNAT", names[1], "$IP", fmt.Sprintf("172.26.%d.%d", 64+i/250, 2+i%250),
			"$PORT", fmt.Sprint(20000+i), "$WHO", `name: \"nomad\" id: \"`+a.owner+`\"`).Replace
		chains.WriteString(expand(":$MASQ - [0:0]\n:$DNAT - [0:0]\n"))
		nat.WriteString(expand(`-A POSTROUTING -s $IP/32 -m comment --comment "$WHO" -j $MASQ
-A $MASQ -d 172.26.64.0/20 -m comment --comment "$WHO" -j ACCEPT
-A $MASQ ! -d 224.0.0.0/4 -m comment --comment "$WHO" -j MASQUERADE
`))
		for _, protocol := range []string{"tcp", "udp"} {
			nat.WriteString(strings.ReplaceAll(expand(`-A CNI-HOSTPORT-DNAT -p $L4 -m comment --comment "dnat $WHO" -m multiport --dports $PORT -j $DNAT
-A $DNAT -s 172.26.64.0/20 -p $L4 -m $L4 --dport $PORT -j CNI-HOSTPORT-SETMARK
-A $DNAT -s 127.0.0.1/32 -p $L4 -m $L4 --dport $PORT -j CNI-HOSTPORT-SETMARK
-A $DNAT -p $L4 -m $L4 --dport $PORT -j DNAT --to-destination $IP:80
`), "$L4", protocol))
		}
		filter.WriteString(expand("-A CNI-FORWARD -d $IP/32 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT\n-A CNI-FORWARD -s $IP/32 -j ACCEPT\n"))
	}
	Write(t, "/run/rules", "*nat\n:CNI-HOSTPORT-DNAT - [0:0]\n:CNI-HOSTPORT-SETMARK - [0:0]\n"+chains.String()+
		"-A POSTROUTING -s 172.17.0.0/16 -j MASQUERADE\n-A CNI-HOSTPORT-DNAT -s 192.0.2.1/32 -j RETURN\n"+nat.String()+
		"COMMIT\n*filter\n:CNI-FORWARD - [0:0]\n-A CNI-FORWARD -s 192.0.2.0/24 -j DROP\n"+filter.String()+"COMMIT\n")
	Sh(t, string(backend)+"-restore </run/rules")
}

// groupsFrom returns the groups of a loaded firewall of n allocations but for the first few: all named ones, then the accept rules.
func groupsFrom(t testing.TB, h *machine.Host, first, n int) []node.RuleGroup {
	t.Helper()
	groups := observe(t, h).RuleGroups
	Equal(t, len(groups), 2*n)
	return slices.Concat(groups[first:n], groups[n+first:])
}

func saved(t testing.TB, backend node.Backend) string {
	return Sh(t, "for t in nat filter; do "+string(backend)+"-save -t $t; done | grep -v '^#'")
}

// spy stands in for a back end's tools. It runs a script once, just after nat is listed,
// and returns a function that tells which tools have been run.
func spy(t *testing.T, backend node.Backend, afterListing string) (calls func() string) {
	for _, verb := range []string{"save", "restore"} {
		tool := string(backend) + "-" + verb
		Write(t, "/run/bin/"+tool, fmt.Sprintf(`#!/bin/sh -e
			echo %s >>/run/calls; %s "$@"
			if [ "$2" = nat ] && mkdir /run/once 2>/dev/null; then %s; fi`, verb, Sh(t, "command -v "+tool), afterListing))
	}
	Sh(t, "chmod +x /run/bin/*")
	t.Setenv("PATH", "/run/bin:"+os.Getenv("PATH"))
	return func() string { return Sh(t, "xargs </run/calls") }
}

func eachBackend(t *testing.T, test func(*testing.T, *machine.Host, node.Backend)) {
	for _, backend := range iptablesBackends {
		t.Run(string(backend), func(t *testing.T) {
			if h := Sealed(t); h != nil {
				test(t, h, backend)
			}
		})
	}
}

func TestRealRemovalIsOneTransactionATable(t *testing.T) {
	eachBackend(t, func(t *testing.T, h *machine.Host, backend node.Backend) {
		load(t, backend, 4)
		dead := groupsFrom(t, h, 2, 4)
		load(t, backend, 2)
		want := saved(t, backend)
		load(t, backend, 40)
		dead = slices.Concat(dead, groupsFrom(t, h, 2, 40)) // some are given twice
		before := watchKernel([]table{natTable})
		defer before.close()

		calls := spy(t, backend, ":")
		Must(t, errors.Join(Remove(t.Context(), h, dead)...))
		if backend == node.IPTablesLegacy {
			Equal(t, calls(), "save save restore restore")
		} else {
			Equal(t, calls(), "save save")
			after, err := before.readGeneration()
			Must(t, err)
			Equal(t, after-before.generation, 2)
		}
		Equal(t, saved(t, backend), want)
		Must(t, errors.Join(Remove(t.Context(), h, dead)...))
		Equal(t, saved(t, backend), want)
	})
}

func TestRealChangedGroupStaysWhole(t *testing.T) {
	chains := attachment{node.BridgeNetwork, allocID(0)}.chainNames()
	for name, c := range map[string]struct {
		change string
		late   bool
	}{
		"a rule":                   {"-A " + chains[1] + " -j RETURN", false},
		"a jump":                   {"-I POSTROUTING -j " + chains[0], false},
		"a jump after the listing": {"-I POSTROUTING -j " + chains[0], true},
	} {
		t.Run(name, func(t *testing.T) {
			eachBackend(t, func(t *testing.T, h *machine.Host, backend node.Backend) {
				change := string(backend) + " -t nat " + c.change
				load(t, backend, 1)
				Sh(t, change)
				want := saved(t, backend)
				load(t, backend, 3)
				groups := groupsFrom(t, h, 0, 3)
				if c.late {
					spy(t, backend, change)
				} else {
					Sh(t, change)
				}
				errs := Remove(t.Context(), h, slices.Delete(groups, 3, 4))
				Equal(t, errs, []error{fsutil.ErrChanged, nil, nil, nil, nil}, cmpopts.EquateErrors())
				Equal(t, saved(t, backend), want)
			})
		})
	}
}

// A chain of the same length whose rules have moved must not lose whichever rule is now in a listed place.
func TestRealRulesThatMoveAfterTheListing(t *testing.T) {
	eachBackend(t, func(t *testing.T, h *machine.Host, backend node.Backend) {
		move := fmt.Sprintf("%[1]s -t nat -D POSTROUTING 1; %[1]s -t nat -A POSTROUTING -s 172.17.0.0/16 -j MASQUERADE", backend)
		load(t, backend, 1)
		Sh(t, move)
		want := saved(t, backend)
		load(t, backend, 3)
		dead := groupsFrom(t, h, 1, 3)
		spy(t, backend, move)
		Must(t, errors.Join(Remove(t.Context(), h, dead)...))
		Equal(t, saved(t, backend), want)
	})
}

func TestRealKernelRefusesAnOldGeneration(t *testing.T) {
	if Sealed(t) == nil {
		return
	}
	load(t, node.IPTablesNFT, 1)
	k := watchKernel([]table{natTable})
	defer k.close()
	Sh(t, "iptables-nft -N OTHER")
	want := saved(t, node.IPTablesNFT)
	flush := natTable.ruleMessage(unix.NFT_MSG_DELRULE, "POSTROUTING")
	WantError(t, k.send([]netlink.Message{k.batchMessage(unix.NFNL_MSG_BATCH_BEGIN), flush}), unix.ERESTART)
	Equal(t, saved(t, node.IPTablesNFT), want)
}

func TestRealXtablesLock(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	load(t, node.IPTablesLegacy, 1)
	lock, err := os.Create("/run/xtables.lock")
	Must(t, err)
	defer lock.Close()
	Must(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))

	dead := groupsFrom(t, h, 0, 1) // reading takes no lock
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	Equal(t, Remove(ctx, h, dead), []error{context.DeadlineExceeded, context.DeadlineExceeded}, cmpopts.EquateErrors())
	Equal(t, groupsFrom(t, h, 0, 1), dead)
}

// BenchmarkRemoveRules removes the rules of dead allocations from behind those of 100 live ones, which is the worst order.
func BenchmarkRemoveRules(b *testing.B) {
	h := Sealed(b)
	const live = 100
	for _, backend := range iptablesBackends {
		for _, n := range []int{250, 500, 1000} {
			b.Run(fmt.Sprintf("%s/%d", backend, n), func(b *testing.B) {
				var reading, removing time.Duration
				for b.Loop() {
					b.StopTimer()
					load(b, backend, live+n)
					began := cpuTime(b)
					dead := groupsFrom(b, h, live, live+n)
					read := cpuTime(b)
					b.StartTimer()
					Must(b, errors.Join(Remove(b.Context(), h, dead)...))
					reading, removing = reading+read-began, removing+cpuTime(b)-read
				}
				b.ReportMetric(float64(reading.Milliseconds())/float64(b.N), "cpu-ms/read")
				b.ReportMetric(float64(removing.Milliseconds())/float64(b.N), "cpu-ms/op")
				Equal(b, len(observe(b, h).RuleGroups), 2*live)
			})
		}
		load(b, backend, 0)
	}
}

// cpuTime is what this process and its tools have used. Unlike the clock, it hardly depends on the machine's load.
func cpuTime(b *testing.B) (total time.Duration) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var usage unix.Rusage
		Must(b, unix.Getrusage(who, &usage))
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}
