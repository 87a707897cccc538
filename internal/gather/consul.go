package gather

import (
	"context"

	"github.com/statedoctor/statedoctor/internal/node"
)

func (g *Gatherer) askConsul(ctx context.Context) (*node.ConsulView, string) {
	consul, err := g.Cluster.Consul()
	if err != nil {
		return nil, err.Error()
	}
	view, err := consul.Gather(ctx)
	if err != nil {
		return nil, err.Error()
	}
	return view, ""
}
