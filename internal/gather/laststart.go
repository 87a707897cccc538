package gather

import (
	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/node"
)

// readLastStart takes a record that cannot be read for none. No proof depends on it, and status says why.
func (g *Gatherer) readLastStart(n *node.Node) {
	store := laststart.Store{Root: g.Host.Root, DataDir: g.Layout.DataDir}
	if n.Copied != "" {
		n.LastStart, _ = store.ReadOwn()
	} else {
		n.LastStart, _ = store.Read()
	}
}
