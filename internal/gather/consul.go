package gather

import (
	"context"

	"github.com/statedoctor/statedoctor/internal/node"
)

func (l *look) askConsul(ctx context.Context, _ *node.Node) facts {
	var view *node.ConsulView
	consul, err := l.caller().Consul()
	if err == nil {
		view, err = consul.Gather(ctx)
	}
	if err != nil {
		return func(n *node.Node) { failConsul(n, err) }
	}
	return func(n *node.Node) { n.Consul = view }
}

func failConsul(n *node.Node, err error) { n.ConsulProblem = err.Error() }
