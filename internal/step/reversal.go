package step

import (
	"bytes"
	"fmt"
	"net/netip"
	"sync"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Reversal describes the taking back of a step. The zero value says that there is nothing to take back.
type Reversal struct {
	// Verb and Object say what the undo does, not what the step did.
	Verb   Verb
	Object string
	// Refusal is what Revert is expected to give, if it can be seen that the change will stay.
	Refusal error
	// Remains names a part of the change that stays even so, with the reason.
	Remains string
	// Cost is a sentence that warns of what the revert would break. If CostTo is set, Cost has a %s for
	// that list, and the lists of all the steps with the same Cost are joined.
	Cost   string
	CostTo []string
}

// Verb has the forms of a verb for a plan and for its outcome.
type Verb struct{ Imperative, Past string }

var (
	verbDisconnect = Verb{"disconnect", "disconnected"}
	verbMove       = Verb{"move", "moved"}
	verbRelease    = Verb{"release", "released"}
	verbRemove     = Verb{"remove", "removed"}
	verbReplace    = Verb{"replace", "replaced"}
	verbRestore    = Verb{"restore", "restored"}
	verbUnmount    = Verb{"unmount", "unmounted"}
)

// RemovingStateDB is the reversal of every edit of a run that created the file.
func RemovingStateDB() Reversal {
	return Reversal{Verb: verbRemove, Object: "state.db, which the run created"}
}

func (env *Env) name(allocID string) string { return text.Alloc(allocID, env.Jobs[allocID]) }

// restoring is the reversal of a step that removed or replaced a small file.
func restoring(f fsutil.SavedFile, object string) Reversal {
	return Reversal{Verb: verbRestore, Object: object, Refusal: changedFrom(f.Path, f.Content)}
}

// changedFrom gives an error if there is a file at path with other content.
func changedFrom(path string, content []byte) error {
	if now, err := fsutil.ReadSmall(path); err == nil && !bytes.Equal(now.Content, content) {
		return fmt.Errorf("%s has other content: %w", path, fsutil.ErrChanged)
	}
	return nil
}

// ReadOnce returns a host that reads its addresses and reservations only once, for the reversals of many steps.
func ReadOnce(h Host) Host {
	return readOnce{h, sync.OnceValues(h.AddressesInUse), sync.OnceValues(h.Reservations)}
}

type readOnce struct {
	Host
	addresses    func() (map[netip.Addr]node.Namespace, error)
	reservations func() ([]node.Reservation, error)
}

func (h readOnce) AddressesInUse() (map[netip.Addr]node.Namespace, error) { return h.addresses() }
func (h readOnce) Reservations() ([]node.Reservation, error)              { return h.reservations() }

func surelyExists(path string) bool {
	present, _ := fsutil.Exists(path)
	return present
}

func mayExist(path string) bool {
	present, err := fsutil.Exists(path)
	return present || err != nil
}
