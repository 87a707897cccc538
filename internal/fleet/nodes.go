package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/internal/text"
)

// nodes lists the clients that the run is about, whether or not they can run a job.
func (s *Scan) nodes(ctx context.Context) ([]api.NodeListStub, error) {
	nodes, err := s.API.Nodes(ctx)
	if err != nil {
		return nil, explain(ctx, "list the nodes", err)
	}
	if len(nodes) == 0 {
		return nil, errors.New("the cluster has no clients")
	}
	if s.NodePool != "" && s.NodePool != api.NodePoolAll {
		nodes = where(nodes, func(n api.NodeListStub) bool {
			return n.NodePool == s.NodePool || n.NodePool == "" && s.NodePool == api.NodePoolDefault
		})
		if len(nodes) == 0 {
			return nil, fmt.Errorf("no client is in the node pool %q", s.NodePool)
		}
	}
	for _, name := range s.Datacenters {
		if !slices.ContainsFunc(nodes, func(n api.NodeListStub) bool { return n.Datacenter == name }) {
			return nil, fmt.Errorf("no client to scan is in the datacenter %q", name)
		}
	}
	if len(s.Datacenters) > 0 {
		nodes = where(nodes, func(n api.NodeListStub) bool { return slices.Contains(s.Datacenters, n.Datacenter) })
	}
	if len(s.Nodes) > 0 {
		return s.named(nodes)
	}
	return nodes, nil
}

// named keeps the nodes that s.Nodes names.
func (s *Scan) named(nodes []api.NodeListStub) ([]api.NodeListStub, error) {
	chosen := map[string]bool{}
	for _, list := range s.Nodes {
		words := []string{list}
		// A name may have a comma in it.
		if len(matching(nodes, list)) == 0 {
			words = slices.DeleteFunc(strings.Split(list, ","), func(word string) bool { return strings.TrimSpace(word) == "" })
		}
		if len(words) == 0 {
			return nil, errors.New("--node is empty; leave it out for every client")
		}
		for _, word := range words {
			switch found := matching(nodes, word); {
			case len(found) == 1:
				chosen[found[0].ID] = true
			case len(found) > 1:
				return nil, fmt.Errorf("--node %q could be any of %s; give more of the ID", word, text.Some(labels(found), 5))
			case s.NodePool != "" || len(s.Datacenters) > 0:
				return nil, fmt.Errorf("--node %q is not the name or the ID of a client that --node-pool and --datacenters leave", word)
			default:
				return nil, fmt.Errorf("--node %q is not the name or the ID of a client; `nomad node status` lists them", word)
			}
		}
	}
	return where(nodes, func(n api.NodeListStub) bool { return chosen[n.ID] }), nil
}

// matching returns the nodes with this name or, if there is none, those whose ID starts with it.
func matching(nodes []api.NodeListStub, word string) []api.NodeListStub {
	if word = strings.TrimSpace(word); word == "" {
		return nil
	}
	named := where(nodes, func(n api.NodeListStub) bool { return n.Name == word })
	// A machine that was set up afresh has a new ID, and the servers keep its old one, as down, for a day.
	if up := where(named, func(n api.NodeListStub) bool { return n.Status != api.NodeStatusDown }); len(up) == 1 {
		return up
	}
	if len(named) > 0 {
		return named
	}
	return where(nodes, func(n api.NodeListStub) bool { return strings.HasPrefix(strings.ToLower(n.ID), strings.ToLower(word)) })
}

func labels(nodes []api.NodeListStub) (all []string) {
	for _, n := range nodes {
		all = append(all, n.ID+" ("+n.Name+")")
	}
	return all
}

func where(nodes []api.NodeListStub, keep func(api.NodeListStub) bool) []api.NodeListStub {
	return slices.DeleteFunc(slices.Clone(nodes), func(n api.NodeListStub) bool { return !keep(n) })
}
