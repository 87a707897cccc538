// Package serversfile keeps the file of --write-servers filled with the servers' addresses, for both hooks.
//
// For an agent that has only a retry_join query or Consul, slow discovery is like an outage. Deferring helps Nomad
// services, but not an expired identity or a secret block. With the file, the agent has a server from its first moment.
package serversfile

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// Refresh writes the file at path, unless that is empty or the file is current.
func Refresh(ctx context.Context, s *doctor.Session, n *node.Node, path string) {
	if path == "" {
		return
	}
	if s.DryRun {
		s.Log.Printf(logs.Info, "dry run: %s is not refreshed", path)
		return
	}
	addresses, err := peers(ctx, s, n)
	if err == nil {
		err = write(ctx, s, n, path, addresses)
	}
	if err != nil {
		s.Log.Printf(logs.Warning, "%s was not refreshed: %s", path, err)
	}
}

// peers asks for the servers' addresses. Credentials that cannot read the node get only the list that the leader gives.
func peers(ctx context.Context, s *doctor.Session, n *node.Node) ([]string, error) {
	switch {
	case n.Cluster != nil && len(n.Cluster.Peers) > 0:
		return n.Cluster.Peers, nil
	case n.Reach.Address == "":
		return nil, errors.New("no server could be asked")
	case n.Cluster == nil && isNeighbour(s, n.Reach.Address):
		return nil, errors.New(n.Reach.Address + " is another agent, whose cluster may not be this node's")
	}
	return s.Client().ServerAddrs(ctx)
}

func write(ctx context.Context, s *doctor.Session, n *node.Node, path string, peers []string) error {
	change, err := step.WriteServers(path, peers, true)
	if err != nil {
		return err
	}
	fix := gate.Propose("write the servers' addresses to "+path, step.List{change})
	if gate.Decide(n, fix).Fix != nil {
		if current, err := agentconf.ConfirmServers(path, peers); current || err != nil {
			return err
		}
	}
	if err := s.Propose(ctx, n, checks.Finding{Fix: fix}); err != nil {
		return err
	}
	s.Log.Printf(logs.Notice, "wrote %s to %s", strings.Join(peers, ", "), path)
	return nil
}

// isNeighbour reports whether an API was found only because it has the nomad CLI's
// default address. All that the agent's config leads to have the agent's own port.
func isNeighbour(s *doctor.Session, address string) bool {
	u, err := url.Parse(address)
	return s.Cluster.Address == "" && (err != nil || s.Config().HTTPAddrOf(u.Host) != u.Host)
}
