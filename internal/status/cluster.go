package status

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/settings"
	"github.com/statedoctor/statedoctor/internal/text"
)

// howToListServers is the advice for an agent that finds its servers by discovery.
func howToListServers(n *node.Node) string {
	if n.Settings.ConfigDir == "" {
		return "Add the servers' RPC addresses to client.servers in the agent's config."
	}
	return fmt.Sprintf("Set write_servers = %q in %s, so that the hooks keep a list of the servers' addresses.",
		path.Join(n.Settings.ConfigDir, "statedoctor-servers.hcl"), settings.Path)
}

func judgeServers(f *Facts) []Item {
	n := f.Node
	one := func(level Level, message, advice string, commands ...string) []Item {
		return []Item{item(level, message, advice, commands...)}
	}
	switch {
	case errors.Is(f.NodeErr, agentconf.ErrNoClient):
		return one(Notice, "They were not asked: "+f.NodeErr.Error()+".", "If the agent has never run here, run status again once it has.")
	case errors.Is(f.NodeErr, fs.ErrPermission):
		return one(Unknown, "They were not asked: "+f.NodeErr.Error()+".", "Run status as root:", "sudo statedoctor status")
	case n == nil:
		return one(Unknown, "They were not asked: "+f.NodeErr.Error()+".", "")
	case n.Offline:
		return one(Notice, "They were not asked, because of --offline.", "")
	case n.Reach.SecretRefused:
		return one(Error, "The servers refuse this node's secret-id.", "This says why:", "sudo statedoctor scan")
	case n.Settings.IsServer && (f.OnlyThroughAgent || n.Reach.Address == "" && !n.Reach.Refused):
		return one(Notice, "This agent is a server, and its config names no other. prestart has none to ask, and makes only the fixes that need none.", "")
	case n.Reach.Outage != "":
		return one(Warning, "The cluster is down: "+n.Reach.Outage+".", "If it is not, check client.servers in the agent's config. If it is, do not restart agents unless you must.")
	case n.Reach.Address == "" && n.Settings.Discovery != "" && !n.Reach.Refused:
		return one(Warning, "No server was found: the agent finds them through "+n.Settings.Discovery+".", howToListServers(n))
	case n.Reach.Address == "":
		return one(Error, "No server can be asked: "+n.Reach.Problem+".", "The hooks use the RPC addresses and TLS files of the agent's config. Check those.")
	case n.Distrust() != "":
		return one(Warning, "The answers of "+n.Reach.Address+" cannot be used: "+n.Distrust()+".", "This says more:", "sudo statedoctor scan")
	case f.OnlyThroughAgent && strings.Contains(n.Settings.Discovery, "Consul"):
		return one(Notice, "The agent finds its servers through Consul. While it is stopped, prestart can reach them only if Consul lists them.", howToListServers(n))
	case f.OnlyThroughAgent:
		advice := "Check that client.servers in the agent's config lists the servers' RPC addresses."
		if n.Settings.Discovery != "" {
			advice = howToListServers(n)
		}
		return one(Warning, "The servers are reached only through the local agent, which is stopped while prestart runs. Most fixes need a server.", advice)
	}
	return one(OK, "The leader answers through "+n.Reach.Address+", and knows this node.", "")
}

const (
	policies  = "Give it /usr/share/statedoctor/policy-repair-narrow.hcl, or policy-repair.hcl if a server is older than Nomad 1.11.2."
	withoutIt = "poststart cannot bring back a system job that a restart has lost."
)

func judgeToken(f *Facts) []Item {
	r := f.Rights
	switch {
	case f.IgnoredErr != nil:
		return []Item{item(Warning, "The hooks have to do without a setting: "+f.IgnoredErr.Error()+".", "Correct it, or remove it.")}
	case f.RightsErr != nil:
		return []Item{item(Unknown, "Its rights could not be checked: "+f.RightsErr.Error()+".", "")}
	case r == nil:
		return nil
	case !f.HasToken && r.NoNodeRead:
		return []Item{item(Notice, "ACLs are on, and there is no token. prestart needs none, but "+withoutIt,
			"To change that, put a token in "+settings.TokenPath+". "+policies)}
	case !f.HasToken:
		return orOK(nil, "There is none, and the servers answer without one.")
	}
	var lacks []string
	if r.NoNodeRead {
		lacks = append(lacks, "read nodes")
	}
	if len(r.NoJobRead) > 0 {
		lacks = append(lacks, fmt.Sprintf("read jobs in namespace %s", text.Some(r.NoJobRead, 5)))
	}
	if len(r.NoEvaluate) > 0 {
		lacks = append(lacks, fmt.Sprintf("have jobs evaluated in namespace %s", text.Some(r.NoEvaluate, 5)))
	}
	switch message := "The token may not " + strings.Join(lacks, ", nor ") + "."; len(lacks) {
	case 0:
		return orOK(nil, "It may read nodes and jobs, and have this node's jobs evaluated.")
	case 3:
		return []Item{item(Warning, message+" It may be unknown to the servers, or have expired.", "Put a new token in "+settings.TokenPath+". "+policies)}
	default:
		return []Item{item(Warning, message, policies)}
	}
}
