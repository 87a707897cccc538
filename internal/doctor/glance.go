package doctor

import (
	"context"

	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Glance gathers the evidence once, beside an agent that may be running, and leaves the service catalogs unread.
func (d *Doctor) Glance(ctx context.Context) (*node.Node, error) {
	d.Services = gather.NoServices
	n, err := d.look(ctx, true)
	if err != nil {
		return nil, err
	}
	return n, nil
}
