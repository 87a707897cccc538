package host

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/namespaces"
	"github.com/statedoctor/statedoctor/internal/host/ports"
	"github.com/statedoctor/statedoctor/internal/node"
)

// AddressesInUse gives a namespace for each address that one has now, whoever made it. With an error there may be more.
func (h *Host) AddressesInUse() (map[netip.Addr]node.Namespace, error) {
	if !h.Live() {
		return nil, nil
	}
	all, err := machine.Within(machine.RecheckTimeout, func() ([]node.Namespace, error) { return namespaces.ReadAll(&h.Host) })
	used := map[netip.Addr]node.Namespace{}
	for _, ns := range all {
		for _, ip := range ns.Addresses() {
			used[ip] = ns
		}
	}
	return used, err
}

// lingering is how long the kernel may keep a namespace after its last process, to close its connections.
const lingering = time.Second

// ReleaseAll is [cni.Files.ReleaseAll], but an address that any namespace has stays reserved (ErrChanged).
func (h *Host) ReleaseAll(ctx context.Context, list []node.Reservation) []error {
	var used map[netip.Addr]node.Namespace
	var err error
	_ = machine.Poll(ctx, lingering, func() (bool, error) {
		used, err = h.AddressesInUse()
		return !slices.ContainsFunc(list, func(r node.Reservation) bool {
			ns, held := used[r.IP]
			return held && ns.Path == ""
		}), nil
	})
	errs := make([]error, len(list))
	var free []node.Reservation
	var places []int
	for i, r := range list {
		switch ns, held := used[r.IP]; {
		case held:
			errs[i] = fmt.Errorf("%s is in use in %s: %w", r.IP, ns.Name(), fsutil.ErrChanged)
		case err != nil:
			errs[i] = fmt.Errorf("cannot tell whether %s is in use: %w", r.IP, err)
		default:
			free, places = append(free, r), append(places, i)
		}
	}
	for i, err := range h.Files.ReleaseAll(ctx, free) {
		errs[places[i]] = err
	}
	return errs
}

// Accepting is [ports.Accepting].
func (h *Host) Accepting(list []node.MappedPort) []netip.AddrPort {
	if !h.Live() || len(list) == 0 {
		return nil
	}
	return ports.Accepting(list)
}

// Closed is [ports.Closed].
func (h *Host) Closed(places []netip.AddrPort) map[netip.AddrPort]error { return ports.Closed(places) }
