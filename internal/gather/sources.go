package gather

import (
	"context"
	"time"

	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// source is how one kind of evidence is read. Package node declares, under the same
// names, what it provides and when its absence matters.
type source struct {
	// names are those of the declarations that it serves.
	names []string
	// last says that it asks about what the others found, so it starts when they have ended.
	last bool
	// when reports whether it is to be read at all.
	when func(*look, *node.Node) bool
	// read should return when ctx ends, and is abandoned if it does not. So it gets its
	// own shallow copy of the Node, and changes the real one only by what it returns.
	read func(*look, context.Context, *node.Node) facts
	// fail records why its facts are unknown.
	fail func(*node.Node, error)
}

// facts adds what a source found to a Node.
type facts func(*node.Node)

var sources = []source{
	{
		names: host.SourceNames(),
		when:  func(_ *look, n *node.Node) bool { return n.Copied == "" },
		read:  (*look).observe,
		fail:  func(n *node.Node, err error) { n.Host = *host.Unseen(err) },
	},
	{
		names: []string{"consul"},
		when:  func(l *look, n *node.Node) bool { return !n.Offline && l.Services != NoServices && !l.Starting },
		read:  (*look).askConsul,
		fail:  failConsul,
	},
	{
		names: []string{"vault"},
		when:  func(_ *look, n *node.Node) bool { return !n.Offline && n.Copied == "" },
		read:  (*look).readVault,
		fail:  func(n *node.Node, err error) { n.Vault = []node.Health{{Problem: err.Error()}} },
	},
	{
		names: []string{"consul"},
		when:  online,
		read:  (*look).readConsulHealth,
		fail:  failConsulHealth,
	},
	{
		names: []string{"config"},
		when:  func(l *look, n *node.Node) bool { return n.Copied == "" && l.Host.Root == "" },
		read:  (*look).readConfigNeeds,
		fail:  func(n *node.Node, err error) { n.ConfigNeeds = node.ConfigNeeds{Reading: machine.ReadingOf(err)} },
	},
	{when: hasCheckResults, read: (*look).matchCheckResults, fail: failCheckResults},
	{last: true, when: wantsBridgePlugins, read: (*look).readBridgePlugins, fail: failBridgePlugins},
	{last: true, when: wantsUsage, read: (*look).measureUsage, fail: func(*node.Node, error) {}},
	{last: true, when: wantsAudit, read: (*look).auditTasks, fail: func(*node.Node, error) {}},
	{names: []string{"server"}, when: online, read: (*look).findServers, fail: failServers},
	{names: []string{"server", "services"}, last: true, when: online, read: (*look).askServers, fail: failServers},
}

func online(_ *look, n *node.Node) bool { return !n.Offline }

func failServers(n *node.Node, err error) {
	if n.ClusterProblem = err.Error(); n.Reach.Address == "" {
		n.Reach.Problem = err.Error()
	}
}

// gather adds what the host and the servers say to a Node from readOwnFiles.
func (l *look) gather(ctx context.Context, deadline time.Time, n *node.Node, sources []source) {
	budget, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for _, last := range []bool{false, true} {
		reads := make([]*machine.Future[facts], len(sources))
		for i, s := range sources {
			if s.last == last && s.when(l, n) {
				own := *n
				reads[i] = start(func() facts { return s.read(l, budget, &own) })
			}
		}
		waiting, cancel := context.WithTimeout(ctx, max(0, time.Until(deadline))+2*extraTime)
		for i, read := range reads {
			if read == nil {
				continue
			}
			if add, err := read.Wait(waiting); err != nil {
				sources[i].fail(n, err)
			} else {
				add(n)
			}
		}
		cancel()
	}
	n.Link()
}

// extraTime is how long work whose time is up gets to hand in what it has.
const extraTime = 200 * time.Millisecond

// withExtraTime returns a context that ends extraTime after ctx does.
func withExtraTime(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(extraTime):
			cancel(context.Cause(ctx))
		case <-later.Done():
		}
	})
	return later, func() { stop(); cancel(nil) }
}

// observe leaves time for the servers, even if Docker hangs.
func (l *look) observe(ctx context.Context, n *node.Node) facts {
	parts, limit := 2, 10*time.Second
	if deadline, ok := ctx.Deadline(); ok && l.SlowHost {
		parts, limit = 1, time.Until(deadline)*7/8
	}
	ctx, cancel := machine.Share(ctx, parts, limit)
	defer cancel()
	seen := l.Host.Observe(ctx, l.hints(n.State))
	return func(n *node.Node) { n.Host = *seen }
}
