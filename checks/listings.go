package checks

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// listing is one of an allocation's registrations, in Nomad or in Consul, with the service blocks that it may come from.
type listing struct {
	// Provider is "nomad" or "consul".
	Provider, ID, Name string
	// Address is zero if the registration has a name there, or leaves it to Consul.
	Address netip.Addr
	Port    int
	Checks  []node.ConsulCheck
	// Proxy says that it is the sidecar proxy of its services.
	Proxy bool
	// Services are those whose ID it may have. It is empty if the job has none.
	Services []boltstate.Service
}

const proxySuffix = "-sidecar-proxy"

// listingsOf returns its registrations with both providers.
func listingsOf(a *node.Alloc) []listing {
	var all []listing
	for _, r := range a.Registrations {
		all = append(all, listing{Provider: "nomad", ID: r.ID, Name: r.Name, Address: node.ParseAddress(r.Address), Port: r.Port})
	}
	for _, s := range a.ConsulServices {
		all = append(all, listing{
			Provider: "consul", ID: s.ID, Name: s.Name, Address: node.ParseAddress(s.Address), Port: s.Port, Checks: s.Checks,
			Proxy: s.Sidecar && strings.HasSuffix(s.ID, proxySuffix),
		})
	}
	for i, l := range all {
		all[i].Services = slices.DeleteFunc(a.Services(l.Provider), func(s boltstate.Service) bool { return !mayBeListedAs(a, s, l) })
	}
	return all
}

// mayBeListedAs goes by the ID, which the agent makes of the task or the group, the name and the port's label.
func mayBeListedAs(a *node.Alloc, s boltstate.Service, l listing) bool {
	id, name := l.ID, l.Name
	if l.Proxy {
		id, name = strings.TrimSuffix(id, proxySuffix), strings.TrimSuffix(name, proxySuffix)
	}
	label, named := strings.CutPrefix(id, "_nomad-task-"+a.ID+"-"+cmp.Or(s.Task, "group-"+a.Local.Group)+"-"+name+"-")
	return named && node.MayBeNamed(s.Name, name) && node.MayBeNamed(s.PortLabel, label) && (!l.Proxy || s.HasSidecar)
}

// extraListings returns the registrations for which the stored job has no service. One whose ID has an unknown form counts
// only if no service of its name could be in want of it.
func extraListings(a *node.Alloc) (extra []listing) {
	all := listingsOf(a)
	for _, l := range all {
		wanted := func(s boltstate.Service) bool {
			return !l.Proxy && node.MayBeNamed(s.Name, l.Name) && !slices.ContainsFunc(all, func(other listing) bool { return other.isOf(s) })
		}
		if len(l.Services) == 0 && !slices.ContainsFunc(a.Services(l.Provider), wanted) {
			extra = append(extra, l)
		}
	}
	return extra
}

// isOf reports whether it may be a service's own registration.
func (l listing) isOf(s boltstate.Service) bool { return !l.Proxy && slices.Contains(l.Services, s) }

// place is where a service's clients should be sent.
type place struct {
	// Whose is ofHost, ofAlloc or ofContainer, or empty if the job sets the address.
	Whose string
	// Addresses is empty, and Port 0, if any will do or it is not known which.
	Addresses []netip.Addr
	Port      int
}

// The owners of a place.
const (
	ofHost      = "host"
	ofAlloc     = "allocation"
	ofContainer = "container"
)

// fits reports whether a registration sends clients to the place.
func (p place) fits(l listing) bool { return p.fitsAddress(l) && (p.Port == 0 || p.Port == l.Port) }

// fitsAddress is fits for the address alone.
func (p place) fitsAddress(l listing) bool {
	return len(p.Addresses) == 0 || !l.Address.IsValid() || l.Address.IsLinkLocalUnicast() || slices.Contains(p.Addresses, l.Address)
}

// placesOf returns those at which a registration could be right, as the agent chooses them by address_mode.
func placesOf(a *node.Alloc, l listing) (places []place) {
	if l.Proxy && len(l.Services) > 0 {
		// The job may give a sidecar any of its ports.
		for _, port := range a.Local.Ports {
			places = append(places, hostPlace(port))
		}
		return places
	}
	for _, s := range l.Services {
		ports := slices.DeleteFunc(slices.Clone(a.Local.Ports), func(p boltstate.Port) bool { return p.Label == "" || !node.MayBeNamed(s.PortLabel, p.Label) })
		// In place of a label the job may give a number, or nothing. Neither names an address of the host.
		if len(ports) == 0 || strings.Contains(s.PortLabel, "${") {
			number, _ := strconv.Atoi(s.PortLabel)
			ports = append(ports, boltstate.Port{Value: number, To: number})
		}
		for _, port := range ports {
			places = append(places, placeOf(a, s, port))
		}
	}
	return places
}

func hostPlace(port boltstate.Port) place {
	at := place{Whose: ofHost, Port: port.Value}
	if ip := node.ParseAddress(port.HostIP); ip.IsValid() {
		at.Addresses = []netip.Addr{ip}
	}
	return at
}

func placeOf(a *node.Alloc, s boltstate.Service, port boltstate.Port) place {
	task, inside := a.Local.Task(s.Task), max(port.To, 0)
	switch {
	case s.SetsAddress:
		return place{Port: port.Value}
	case s.AddressMode == "alloc" || s.AddressMode == "alloc_ipv6":
		return place{Whose: ofAlloc, Addresses: a.Addresses(), Port: cmp.Or(inside, port.Value)}
	case s.AddressMode == "driver" || s.AddressMode == "" && task != nil && task.Advertised:
		at := place{Whose: ofContainer, Port: inside}
		for _, c := range a.OwnContainers(s.Task) {
			// The engine alone tells of one network, and the container may be in several.
			if _, read := a.ContainerNamespace(c); read && !c.Net.Emulated {
				at.Addresses = append(at.Addresses, a.AddressesOf(c)...)
			}
		}
		return at
	case s.AddressMode == "host" || s.AddressMode == "" && (task == nil || task.HasLocalState):
		return hostPlace(port)
	}
	return place{}
}

// consulGapsOf is what Consul's agent lacks of an allocation's expected services.
type consulGaps struct {
	// Services are not registered. Those of Proxies are, but not their sidecars; those of Checks, but not all their checks.
	Services, Proxies, Checks []boltstate.Service
}

// consulGapsOf has only what is known to be lacking.
func consulGapsOf(n *node.Node, a *node.Alloc) (gaps consulGaps) {
	view := n.Consul
	if view == nil || mayHideAll(view) {
		return gaps
	}
	all := listingsOf(a)
	for _, s := range a.ExpectedServices("consul") {
		if !consulCovers(view, s) {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(all), func(l listing) bool { return !l.isOf(s) })
		switch {
		case len(own) == 0:
			gaps.Services = append(gaps.Services, s)
		case s.HasSidecar && !slices.ContainsFunc(all, func(l listing) bool { return l.Proxy && slices.Contains(l.Services, s) }):
			gaps.Proxies = append(gaps.Proxies, s)
		case !slices.ContainsFunc(own, func(l listing) bool { return len(l.Checks) >= s.Checks || len(l.Services) > 1 }):
			gaps.Checks = append(gaps.Checks, s)
		}
	}
	return gaps
}

// consulCovers reports whether the view would have a service. Only the agent's own namespace in the default cluster was asked.
func consulCovers(v *node.ConsulView, s boltstate.Service) bool {
	asked := cmp.Or(v.Namespace, "default")
	return s.ConsulCluster == "" && cmp.Or(s.ConsulNamespace, asked) == asked
}

// mayHideAll reports whether the token may see none of Nomad's services, and so cannot show that one is absent.
func mayHideAll(v *node.ConsulView) bool { return v.MayHide && len(v.Services) == 0 }
