package gather

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Dump streams records as JSON. o.AllocID may be the start of an ID. The output can
// take as long as its reader does, so it takes no lock, whether or not an agent runs.
func (g *Gatherer) Dump(ctx context.Context, w io.Writer, o boltstate.DumpOptions) error {
	file, err := boltstate.Open(g.Layout.StateDB, boltstate.Live)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s does not exist", g.Layout.StateDB)
	} else if err != nil {
		return err
	}
	defer file.Close()
	if o.AllocID != "" {
		n, err := g.ReadState(ctx, Request{Access: Beside})
		if err != nil {
			return err
		}
		a, err := n.Find(o.AllocID)
		if err != nil {
			return err
		}
		o.AllocID = a.ID
	}
	return file.Dump(w, o)
}

// EventMessages returns the messages of an allocation's events, by task. They can hold secrets.
func (g *Gatherer) EventMessages(allocID string) (map[string][]string, error) {
	file, err := boltstate.Open(g.Layout.StateDB, boltstate.Live)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.EventMessages(allocID)
}
