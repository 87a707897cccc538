package node

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Listing is one of an allocation's registrations, in Nomad or in Consul, with the service blocks that it may come from.
type Listing struct {
	// Provider is "nomad" or "consul".
	Provider, ID, Name string
	// Address is zero if the registration has a name there, or leaves it to Consul.
	Address netip.Addr
	Port    int
	Checks  []ConsulCheck
	// Proxy says that it is the sidecar proxy of its services.
	Proxy bool
	// Services are those whose ID it may have. It is empty if the job has none.
	Services []boltstate.Service
}

const proxySuffix = "-sidecar-proxy"

// Listings returns its registrations with both providers.
func (a *Alloc) Listings() []Listing {
	var all []Listing
	for _, r := range a.Registrations {
		all = append(all, Listing{Provider: "nomad", ID: r.ID, Name: r.Name, Address: ParseAddress(r.Address), Port: r.Port})
	}
	for _, s := range a.ConsulServices {
		all = append(all, Listing{
			Provider: "consul", ID: s.ID, Name: s.Name, Address: ParseAddress(s.Address), Port: s.Port, Checks: s.Checks,
			Proxy: s.Sidecar && strings.HasSuffix(s.ID, proxySuffix),
		})
	}
	for i, l := range all {
		all[i].Services = slices.DeleteFunc(a.Services(l.Provider), func(s boltstate.Service) bool { return !a.mayBeListedAs(s, l) })
	}
	return all
}

// mayBeListedAs goes by the ID, which the agent makes of the task or the group, the name and the port's label.
func (a *Alloc) mayBeListedAs(s boltstate.Service, l Listing) bool {
	id, name := l.ID, l.Name
	if l.Proxy {
		id, name = strings.TrimSuffix(id, proxySuffix), strings.TrimSuffix(name, proxySuffix)
	}
	label, named := strings.CutPrefix(id, "_nomad-task-"+a.ID+"-"+cmp.Or(s.Task, "group-"+a.Local.Group)+"-"+name+"-")
	return named && MayBeNamed(s.Name, name) && MayBeNamed(s.PortLabel, label) && (!l.Proxy || s.HasSidecar)
}

// ExtraListings returns the registrations for which the stored job has no service. One whose ID has an unknown form counts
// only if no service of its name could be in want of it.
func (a *Alloc) ExtraListings() (extra []Listing) {
	all := a.Listings()
	for _, l := range all {
		wanted := func(s boltstate.Service) bool {
			return !l.Proxy && MayBeNamed(s.Name, l.Name) && !slices.ContainsFunc(all, func(other Listing) bool { return other.Of(s) })
		}
		if len(l.Services) == 0 && !slices.ContainsFunc(a.Services(l.Provider), wanted) {
			extra = append(extra, l)
		}
	}
	return extra
}

// Of reports whether it may be a service's own registration.
func (l Listing) Of(s boltstate.Service) bool { return !l.Proxy && slices.Contains(l.Services, s) }

// Place is where a service's clients should be sent.
type Place struct {
	// Whose is OfHost, OfAlloc or OfContainer, or empty if the job sets the address.
	Whose string
	// Addresses is empty, and Port 0, if any will do or it is not known which.
	Addresses []netip.Addr
	Port      int
}

// The owners of a place.
const (
	OfHost      = "host"
	OfAlloc     = "allocation"
	OfContainer = "container"
)

// Fits reports whether a registration sends clients to the place.
func (p Place) Fits(l Listing) bool { return p.FitsAddress(l) && (p.Port == 0 || p.Port == l.Port) }

// FitsAddress is Fits for the address alone.
func (p Place) FitsAddress(l Listing) bool {
	return len(p.Addresses) == 0 || !l.Address.IsValid() || l.Address.IsLinkLocalUnicast() || slices.Contains(p.Addresses, l.Address)
}

// Places returns those at which a registration could be right, as the agent chooses them by address_mode.
func (a *Alloc) Places(l Listing) (places []Place) {
	if l.Proxy && len(l.Services) > 0 {
		// The job may give a sidecar any of its ports.
		for _, port := range a.Local.Ports {
			places = append(places, hostPlace(port))
		}
		return places
	}
	for _, s := range l.Services {
		ports := slices.DeleteFunc(slices.Clone(a.Local.Ports), func(p boltstate.Port) bool { return p.Label == "" || !MayBeNamed(s.PortLabel, p.Label) })
		// In place of a label the job may give a number, or nothing. Neither names an address of the host.
		if len(ports) == 0 || strings.Contains(s.PortLabel, "${") {
			number, _ := strconv.Atoi(s.PortLabel)
			ports = append(ports, boltstate.Port{Value: number, To: number})
		}
		for _, port := range ports {
			places = append(places, a.placeOf(s, port))
		}
	}
	return places
}

func hostPlace(port boltstate.Port) Place {
	place := Place{Whose: OfHost, Port: port.Value}
	if ip := ParseAddress(port.HostIP); ip.IsValid() {
		place.Addresses = []netip.Addr{ip}
	}
	return place
}

func (a *Alloc) placeOf(s boltstate.Service, port boltstate.Port) Place {
	task, inside := a.Local.Task(s.Task), max(port.To, 0)
	switch {
	case s.SetsAddress:
		return Place{Port: port.Value}
	case s.AddressMode == "alloc" || s.AddressMode == "alloc_ipv6":
		return Place{Whose: OfAlloc, Addresses: a.Addresses(), Port: cmp.Or(inside, port.Value)}
	case s.AddressMode == "driver" || s.AddressMode == "" && task != nil && task.Advertised:
		place := Place{Whose: OfContainer, Port: inside}
		for _, c := range a.OwnContainers(s.Task) {
			// The engine alone tells of one network, and the container may be in several.
			if _, read := a.ContainerNamespace(c); read && !c.Net.Emulated {
				place.Addresses = append(place.Addresses, a.AddressesOf(c)...)
			}
		}
		return place
	case s.AddressMode == "host" || s.AddressMode == "" && (task == nil || task.HasLocalState):
		return hostPlace(port)
	}
	return Place{}
}

// ConsulGaps is what Consul's agent lacks of an allocation's expected services.
type ConsulGaps struct {
	// Services are not registered. Those of Proxies are, but not their sidecars; those of Checks, but not all their checks.
	Services, Proxies, Checks []boltstate.Service
}

// ConsulGaps has only what is known to be lacking.
func (a *Alloc) ConsulGaps() (gaps ConsulGaps) {
	view := a.node.Consul
	// A token that sees none of Nomad's services cannot show that one is absent.
	if view == nil || view.MayHide && len(view.Services) == 0 {
		return gaps
	}
	all := a.Listings()
	for _, s := range a.ExpectedServices("consul") {
		if !view.Covers(s) {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(all), func(l Listing) bool { return !l.Of(s) })
		switch {
		case len(own) == 0:
			gaps.Services = append(gaps.Services, s)
		case s.HasSidecar && !slices.ContainsFunc(all, func(l Listing) bool { return l.Proxy && slices.Contains(l.Services, s) }):
			gaps.Proxies = append(gaps.Proxies, s)
		case !slices.ContainsFunc(own, func(l Listing) bool { return len(l.Checks) >= s.Checks || len(l.Services) > 1 }):
			gaps.Checks = append(gaps.Checks, s)
		}
	}
	return gaps
}

// Covers reports whether the view would have a service. Only the agent's own namespace in the default cluster was asked.
func (v *ConsulView) Covers(s boltstate.Service) bool {
	asked := cmp.Or(v.Namespace, "default")
	return s.ConsulCluster == "" && cmp.Or(s.ConsulNamespace, asked) == asked
}

// Serves reports whether a task runs, and is not being stopped or restarted.
func (a *Alloc) Serves() bool {
	return a.MeantToRun() && a.RunsTasks() && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return isServing(&t) })
}
