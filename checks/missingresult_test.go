package checks

import (
	"net/netip"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func bridgePlugins(releases ...string) bend {
	return func(s *scene) { s.Host.BridgePlugins = releases }
}

func unreserved(s *scene) { s.Host.Reservations, s.Host.Networks[0].Dirs = nil, nil }

// onCustomNetwork moves the allocation to a network whose reservations were in /var/lib/cni.
func onCustomNetwork(definition node.CNIDefinition) bend {
	return func(s *scene) {
		s.local.NetworkMode, s.server.NetworkMode, s.Host.Reservations = "cni/own", "cni/own", nil
		definition.ReservationDir = "/var/lib/cni/networks/own"
		s.Host.Networks = append(s.Host.Networks, node.CNINetwork{Name: "own", Definition: &definition, Ranges: []node.Range{{Subnet: netip.PrefixFrom(webIP, 24).Masked()}}})
	}
}

func TestMissingResult(t *testing.T) {
	result := func(change func(*node.CachedResult)) bend {
		return func(s *scene) { withCachedResult(s); change(&s.Host.Results[0]) }
	}
	ownAddress := func(s *scene) {
		nic := &s.Host.Namespaces[0].Interfaces[0]
		nic.Addresses = append(nic.Addresses, netip.MustParsePrefix("10.9.9.9/32"))
	}
	expect(t, missingResult, bridgePlugins("v1.3.0"),
		verdict{name: "gone", want: "error confirm", says: "does not exist", does: []string{"results/nomad-" + webID + "-eth0", "!reserve"}},
		verdict{name: "garbled", bend: result(func(r *node.CachedResult) { r.Garbled = true }), want: "error confirm", says: "garbled"},
		verdict{name: "a folder in its place", bend: result(func(r *node.CachedResult) { r.Unreadable = "not a file" }), want: "error advice"},
		verdict{name: "with its reservation", bend: unreserved, want: "error confirm", does: []string{"reserve /var/run/cni/nomad/" + webIP.String()}},
		verdict{name: "the same, of an unknown release", bend: both(unreserved, offline), want: "warning advice"},
		verdict{name: "a task's own address", bend: ownAddress, want: "error confirm", does: []string{"!10.9.9.9"}},
		verdict{name: "its address is another's", bend: func(s *scene) { s.Host.Reservations[0].Owner = otherID }, want: "error advice"},
		verdict{name: "an unknown release", bend: offline, want: "warning confirm"},
		verdict{name: "a plugin that cannot be run", bend: bridgePlugins(node.UnaskedPlugin), want: "warning confirm"},
		verdict{name: "plugins that disagree", bend: bridgePlugins("v1.5.0", "1.0.0"), want: "warning confirm"},
		verdict{name: "a custom network", bend: onCustomNetwork(node.CNIDefinition{Plugins: []string{"ptp"}}), want: "error confirm", does: []string{"reserve /var/lib/cni/networks/own/"}},
		verdict{name: "of unknown plugins", bend: onCustomNetwork(node.CNIDefinition{Plugins: []string{"other"}}), want: "warning confirm"},

		verdict{name: "a network that is never checked", bend: onCustomNetwork(node.CNIDefinition{Plugins: []string{"ptp"}, NoCheck: true})},
		verdict{name: "a release that runs no CHECK", bend: release("1.9.4")},
		verdict{name: "old plugins", bend: bridgePlugins("v1.2.0")},
		verdict{name: "plugins that print no release", bend: bridgePlugins("")},
		verdict{name: "after a reboot", bend: rebooted},
		verdict{name: "it is to be stopped", bend: serverHas("stop", node.Running)},
		verdict{name: "once it is written", bend: withCachedResult},
	)
	expect(t, missingReservation, both(bridgePlugins("v1.3.0"), unreserved),
		verdict{name: "the result's fix makes the directory"},
		verdict{name: "a reservation alone would fail it", bend: func(s *scene) { s.Host.Networks = newScene().Host.Networks }},
		verdict{name: "only the directory is gone", bend: withCachedResult, want: "error advice"},
	)
}

func TestWhatALostResultDoesToAStart(t *testing.T) {
	for name, c := range map[string]struct {
		bend  bend
		check Check
		to    string
		want  Harm
	}{
		"its address is reserved":       {both(), missingResult, "1.11.3", Fails},
		"it is not, and its tasks live": {unreserved, missingResult, "1.11.3", Fails},
		"it starts afresh":              {both(unreserved, processesGone), missingResult, "1.11.3", NoHarm},
		"a release that runs no CHECK":  {offline, missingResult, "1.8.0", NoHarm},
		"an unknown one":                {offline, missingResult, "", MayFail},
		"only the reservation is lost":  {both(unreserved, withCachedResult), missingReservation, "1.11.3", MayFail},
	} {
		s := newScene()
		both(bridgePlugins("v1.3.0"), c.bend)(s)
		if e, _ := (Start{Node: s.Node, To: c.to}).Effect(s.findings(c.check)[0], s.Alloc(webID)); e.Harm != c.want {
			t.Errorf("%s: %+v", name, e)
		}
	}
}
