package host

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Observe reads every source, side by side, and returns by the time ctx ends. It writes nothing.
// A source that hangs or panics fails, and the others keep what they found.
//
// From inside a container, where that can be told, every source fails.
//
// Two sources lean on others. Namespace.Occupants is complete only with Sources.Processes,
// and a pause container's sandbox that no hint names is found only with Sources.Docker.
func (h *Host) Observe(ctx context.Context, hints []machine.Hint) *node.Host {
	return h.observe(ctx, hints, sources)
}

func (h *Host) observe(ctx context.Context, hints []machine.Hint, sources []source) *node.Host {
	allocs := slices.DeleteFunc(slices.Clone(hints), func(hint machine.Hint) bool { return hint.AllocID == "" })
	l := &look{ctx: ctx, host: &h.Host, hints: allocs, withPlugins: hints, hinted: machine.Hinted(allocs)}
	if h.Root == "" && !l.host.Live() {
		return Unseen(machine.ErrUnavailable)
	}
	here, err := vantage.get(l)
	if err = cmp.Or(err, here.Blindness()); err != nil {
		return Unseen(err)
	}
	for _, s := range sources {
		for _, p := range s.reads {
			p.start(l)
		}
	}
	f := &node.Host{Hostname: l.kernelValue("hostname"), BootID: l.kernelValue("random/boot_id")}
	for _, s := range sources {
		reading := machine.ReadingOf(machine.Try(func() error { return s.store(l, f) }))
		if s.name != "" {
			f.Sources.Set(s.name, reading)
		} else if reading.TimedOut {
			f.Sources.DetailsTimedOut = true
		}
	}
	return f
}

// Unseen is the facts of a host of which nothing can be known.
func Unseen(why error) *node.Host {
	f := &node.Host{}
	for _, name := range SourceNames() {
		f.Sources.Set(name, machine.ReadingOf(why))
	}
	return f
}

// SourceNames names the sources that Observe reads, as the report does.
func SourceNames() []string {
	var names []string
	for _, s := range sources {
		if s.name != "" {
			names = append(names, s.name)
		}
	}
	return names
}

// look is one call of Observe.
type look struct {
	ctx    context.Context
	host   *machine.Host
	hints  []machine.Hint
	hinted map[string]bool
	// withPlugins has the hints of the agent's own plugins too.
	withPlugins []machine.Hint
	// started holds, for each part, a function that returns its one Future.
	started sync.Map
}

func (l *look) kernelValue(name string) string {
	value, err := os.ReadFile(l.host.Path("/proc/sys/kernel/" + name))
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(value))
}

// part is one read of the host. It runs once in a look, apart from the others, and may hang.
type part[T any] struct {
	read func(*look) (T, error)
}

func newPart[T any](read func(*look) (T, error)) *part[T] { return &part[T]{read} }

// parts are reads of any type.
type parts []interface{ start(*look) }

func (p *part[T]) start(l *look) { p.future(l) }

func (p *part[T]) future(l *look) *machine.Future[T] {
	once, _ := l.started.LoadOrStore(p, sync.OnceValue(func() *machine.Future[T] {
		return machine.Start(func() (T, error) { return p.read(l) })
	}))
	return once.(func() *machine.Future[T])()
}

// get returns the result, or a zero value and an error if time is up first.
func (p *part[T]) get(l *look) (T, error) { return p.future(l).Wait(l.ctx) }
