//go:build e2e

package namespaces

import (
	"fmt"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
)

func TestEveryNamespaceWithAnAddressIsFound(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	// Only the last has an interface that leads to the host.
	Sh(t, `for n in 1 2 3; do ip netns add n$n; done
		ip -n n1 link add eth0 type veth; ip -n n2 link add eth0 type veth; ip link add host0 type veth peer name eth0 netns n3
		for n in 1 2 3; do ip -n n$n address add 10.0.0.$n/24 dev eth0; done
		ip -n n3 address add fd00::3/64 dev eth0; ip address add 10.0.0.9/24 dev host0
		exec >/dev/null 2>&1 3</run/netns/n3; nsenter --net=/run/netns/n2 sleep 999 &
		until [ -n "$(ip netns pids n2)" ]; do sleep 0.01; done; ip netns delete n2; ip netns delete n3`)
	all, err := ReadAll(h)
	Must(t, err)
	found := map[string]bool{}
	for _, ns := range all {
		found[fmt.Sprint(ns.Addresses())] = ns.Occupants > 0
	}
	Equal(t, found, map[string]bool{"[10.0.0.1]": false, "[10.0.0.2]": true, "[10.0.0.3 fd00::3]": false, "[10.0.0.9]": true})
}
