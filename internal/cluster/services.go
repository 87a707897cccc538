package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// Nomad has no index of registrations by node, so finding this node's takes one
// filtered request for each service name.

// StoredServices are the Nomad services of an allocation in state.db, before interpolation.
type StoredServices struct {
	Namespace string
	Names     []string
}

// ServicesOf says which of the node's allocations have their names asked for.
type ServicesOf int

const (
	// OfAll leaves none out.
	OfAll ServicesOf = iota
	// OfStarted leaves out those that are pending, which need no registration yet.
	OfStarted
	// OfFinished is for an agent that is about to start, and will register the others' services.
	OfFinished
)

// Catalog remembers a search of the whole catalog, so that it is made only once.
// Its zero value has seen none.
type Catalog struct {
	// found has, for each namespace, the names that were registered on the node. It
	// is nil for a namespace that has yet to be searched.
	found map[string]map[string]bool
}

const defaultNamespace = "default"

// maxGuesses bounds the names that are asked for because they fit an allocation's name with a variable in it.
const maxGuesses = 16

func (g *gathering) services(ctx context.Context) error {
	var err error
	if g.Catalog != nil {
		err = g.sweep(ctx)
	} else {
		err = g.ownServices(ctx)
	}
	slices.SortFunc(g.view.Services, func(a, b node.Registration) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Namespace, b.Namespace))
	})
	g.view.Services = slices.Compact(g.view.Services)
	return err
}

// declared returns the names that each of the node's allocations may have registered, by namespace.
func (g *gathering) declared() map[string]map[string][]string {
	byNamespace := map[string]map[string][]string{}
	add := func(namespace, id string, names []string) {
		if byNamespace[namespace] == nil {
			byNamespace[namespace] = map[string][]string{}
		}
		byNamespace[namespace][id] = append(byNamespace[namespace][id], names...)
	}
	for id, stored := range g.Stored {
		add(stored.Namespace, id, stored.Names)
	}
	for id, a := range g.view.Allocs {
		if a.NodeID == g.NodeID {
			add(a.Namespace, id, a.Services)
		}
	}
	return byNamespace
}

// inNamespaces calls search for each namespace, and goes on after any failure but silence.
func inNamespaces(namespaces iter.Seq[string], search func(namespace string) error) (failure error) {
	for _, namespace := range slices.Sorted(namespaces) {
		if err := search(namespace); err != nil {
			if failure = worse(failure, fmt.Errorf("%w, for namespace %s", err, namespace)); errors.Is(err, errSilent) {
				break
			}
		}
	}
	return failure
}

// sweep asks for every name in the catalog the first time, and later only for those of this node.
func (g *gathering) sweep(ctx context.Context) error {
	catalog, declared := g.Catalog, g.declared()
	// guessed says that the default namespace is searched only because every cluster has one.
	guessed := false
	if catalog.found == nil {
		visible, err := g.operator().serviceNames(ctx, "*")
		if replied(err, http.StatusNotFound, "") && node.Before(g.view.ServerVersion, "1.3.0") || says(err, "can't find service") {
			return nil // No such catalog yet.
		}
		if err != nil && !isDenied(err) {
			return err
		}
		catalog.found = map[string]map[string]bool{}
		for _, names := range visible {
			catalog.found[names.Namespace] = nil
		}
		// With no token the servers list no namespace, though they let the node search one by name.
		if guessed = len(visible) == 0 && declared[defaultNamespace] == nil; guessed {
			catalog.found[defaultNamespace] = nil
		}
	}
	// Asked by name, a namespace that cannot be seen gives an error instead of an empty list.
	for namespace := range declared {
		if _, known := catalog.found[namespace]; !known {
			catalog.found[namespace] = nil
		}
	}
	return inNamespaces(maps.Keys(catalog.found), func(namespace string) (err error) {
		found := catalog.found[namespace]
		names := slices.Collect(maps.Keys(found))
		if found == nil {
			if names, err = g.namesIn(ctx, namespace); guessed && namespace == defaultNamespace && isDenied(err) {
				delete(catalog.found, namespace)
				return nil
			} else if err != nil {
				return err
			}
			found = map[string]bool{}
		} else {
			// A running agent may have registered these since.
			for id, own := range declared[namespace] {
				if a := g.view.Allocs[id]; a != nil && a.Wanted() {
					names = append(names, slices.DeleteFunc(own, hasVariable)...)
				}
			}
		}
		if _, err := g.askNames(ctx, namespace, names); err != nil {
			return err
		}
		for _, r := range g.view.Services {
			if r.Namespace == namespace {
				found[r.Name] = true
			}
		}
		catalog.found[namespace] = found
		g.view.ServiceNamespaces = append(g.view.ServiceNamespaces, namespace)
		return nil
	})
}

func (g *gathering) namesIn(ctx context.Context, namespace string) ([]string, error) {
	lists, err := ask(g.routes, func(r route) ([]wireNames, error) { return r.serviceNames(ctx, namespace) })
	var names []string
	for _, list := range lists {
		for _, service := range list.Services {
			names = append(names, service.ServiceName)
		}
	}
	return names, err
}

// askNames notes this node's registrations under some names, and returns the names that were answered.
func (g *gathering) askNames(ctx context.Context, namespace string, names []string) (map[string]bool, error) {
	slices.Sort(names)
	names = slices.Compact(names)
	answered := map[string]bool{}
	askName := func(ctx context.Context, name string) error {
		found, err := registrations(ctx, g.routes, namespace, name, g.NodeID)
		if err == nil {
			g.noteRegistrations(found)
			g.mu.Lock()
			defer g.mu.Unlock()
			answered[name] = true
		}
		return err
	}
	if len(names) == 0 {
		return answered, nil
	}
	// Permission is by namespace, so the first name tells whether the rest are worth asking for.
	err := askName(ctx, names[0])
	if isDenied(err) || errors.Is(err, errSilent) {
		return answered, err
	}
	return answered, worse(err, each(ctx, names[1:], askName))
}

// registrations lists a node's registrations under one name.
func registrations(ctx context.Context, routes []route, namespace, name, nodeID string) ([]wireRegistration, error) {
	return ask(routes, func(r route) ([]wireRegistration, error) {
		return allPages(func(next string) ([]wireRegistration, string, error) {
			return r.service(ctx, namespace, name, nodeID, next)
		})
	})
}

func (g *gathering) noteRegistrations(found []wireRegistration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range found {
		if r.NodeID == g.NodeID {
			g.view.Services = append(g.view.Services, node.Registration{
				ID: r.ID, Name: r.ServiceName, Namespace: r.Namespace, AllocID: r.AllocID, JobID: r.JobID, Address: r.Address, Port: r.Port,
			})
		}
	}
}

// ownServices asks only for what the node's allocations declare.
func (g *gathering) ownServices(ctx context.Context) error {
	declared := g.declared()
	g.narrow(declared)
	g.view.ServiceAllocs = map[string]bool{}
	return inNamespaces(maps.Keys(declared), func(namespace string) error {
		needs, byID, err := g.resolveNames(ctx, namespace, declared[namespace])
		if errors.Is(err, errSilent) {
			return err
		}
		answered, namesErr := g.askNames(ctx, namespace, slices.Concat(slices.Collect(maps.Values(needs))...))
		for id, names := range needs {
			if !slices.ContainsFunc(names, func(name string) bool { return !answered[name] }) {
				g.view.ServiceAllocs[id] = true
			}
		}
		if err = worse(err, namesErr); errors.Is(err, errSilent) {
			return err
		}
		return worse(err, each(ctx, byID, func(ctx context.Context, id string) error {
			found, err := ask(g.routes, func(r route) ([]wireRegistration, error) { return r.allocServices(ctx, namespace, id) })
			if err == nil {
				g.noteRegistrations(found)
				g.mu.Lock()
				defer g.mu.Unlock()
				g.view.ServiceAllocs[id] = true
			}
			return err
		}))
	})
}

// narrow drops the allocations about whose registrations the Question does not care.
func (g *gathering) narrow(declared map[string]map[string][]string) {
	for id := range g.view.Gone {
		// Nothing says which names this one had, so any may lead to it.
		if _, stored := g.Stored[id]; !stored {
			return
		}
	}
	// Older servers keep the registrations of an allocation that they have collected, and only a name
	// that it shared can find those. Servers are upgraded before their clients.
	serversTidy := node.ServerRemovesServices.In(g.view.Node.Version) == node.Yes
	for _, names := range declared {
		maps.DeleteFunc(names, func(id string, _ []string) bool {
			switch a := g.view.Allocs[id]; {
			case a == nil || a.Finished():
				return false
			case g.ServicesOf == OfFinished, g.Except[id]:
				return true
			default:
				return g.ServicesOf == OfStarted && a.ClientStatus == node.Pending && serversTidy
			}
		})
	}
}

// resolveNames turns each name that has a variable into the catalog's names that
// fit it. An allocation with too many of those is returned in byID instead, if
// the servers still have it: about any other they answer with an empty list.
func (g *gathering) resolveNames(ctx context.Context, namespace string, declared map[string][]string) (needs map[string][]string, byID []string, err error) {
	var catalog []string
	if slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(declared))...), hasVariable) {
		catalog, err = g.namesIn(ctx, namespace)
	}
	needs = map[string][]string{}
	fits := map[string][]string{}
	for id, names := range declared {
		known, asked := true, []string(nil)
		for _, name := range names {
			if _, seen := fits[name]; !seen && hasVariable(name) {
				fits[name] = fitting(name, catalog)
			} else if !seen {
				fits[name] = []string{name}
			}
			// Each allocation may have a name of its own, so that many fit on a busy node.
			known = known && (!hasVariable(name) || err == nil && len(fits[name]) <= max(maxGuesses, len(declared)))
			if known {
				asked = append(asked, fits[name]...)
			}
		}
		if known {
			needs[id] = asked
		} else if g.view.Allocs[id] != nil && err == nil {
			byID = append(byID, id)
		}
	}
	return needs, byID, err
}

func hasVariable(name string) bool { return strings.Contains(name, "${") }

// fitting returns the names that interpolation could have made of pattern.
func fitting(pattern string, names []string) []string {
	parts := interpolation.Split(strings.ToValidUTF8(pattern, "${}"), -1)
	for i := range parts {
		parts[i] = regexp.QuoteMeta(parts[i])
	}
	fits := regexp.MustCompile("(?s)^" + strings.Join(parts, ".*") + "$")
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !fits.MatchString(name) })
}
