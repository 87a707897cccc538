package agent

import (
	"cmp"
	"context"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
)

// FindConfig is the part of Find that reads the config. It works on a machine that has no client too.
func FindConfig(ctx context.Context, q Query) (*agentconf.Config, error) {
	f := newFinder(ctx, q)
	own, err := f.choose()
	if err != nil {
		return nil, err
	}
	s := f.withTold(own)
	if s.err != nil {
		return nil, s.err
	}
	return s.config, nil
}

// FindUnit names the unit that is most likely the agent's, even if no client can be found.
func FindUnit(ctx context.Context, q Query) string {
	if a, err := Find(ctx, q); err == nil {
		return a.UnitName
	}
	return cmp.Or(q.Unit, q.Settings.Unit, systemd.DefaultUnit)
}

// ConfigOf reads the config of an agent that is started with these flags. root is as in Query.
func ConfigOf(root string, flags agentconf.Flags) (*agentconf.Config, error) {
	q := Query{Root: root}
	return q.load(q.rooted(flags))
}
