package gather

import (
	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// takeRecords keeps the records of the allocations that the agent will run, to compare
// with the servers' copies. They are kept apart from n, which holds no secret.
func (g *Gatherer) takeRecords(n *node.Node, file *boltstate.File) (err error) {
	var records boltstate.AllocRecords
	// A damaged file is rebuilt, and read again, before any record is judged.
	if g.Cluster != nil && file != nil && len(n.State.Damage) == 0 {
		var ids []string
		for _, a := range n.State.Allocs {
			if a.Usable && !a.TerminalAtRestore() {
				ids = append(ids, a.ID)
			}
		}
		records, err = file.AllocRecords(ids)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.records = records
	return err
}

func (c *connection) storedRecords() boltstate.AllocRecords {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.records
}
