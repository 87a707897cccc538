package node

import "time"

// Credentials is what the servers made of the node's secret, and of the identity token in state.db.
type Credentials struct {
	SecretAccepted bool `json:"secret_accepted,omitempty"`
	TokenRefused   bool `json:"token_refused,omitempty"`
	// TokenAcceptedAt is by this machine's clock. It is zero if the token was refused, or not tried.
	TokenAcceptedAt time.Time `json:"token_accepted_at,omitzero"`
}

const (
	firstWithTokens = "1.11.0"
	// tokenLeeway is how long after its expiry the servers still take a token. So one that
	// is valid at the last look before a start lasts until the agent has registered.
	tokenLeeway = time.Minute
	// clockSlack is how far this machine's clock may be ahead of the servers' and still be believed.
	clockSlack = 5 * time.Minute
)

// Credentials is the zero value if no server could be asked.
func (n *Node) Credentials() Credentials {
	if n.Cluster == nil {
		return Credentials{}
	}
	return n.Cluster.Credentials
}

// TokenExpired reports whether the stored identity token has expired by this machine's
// clock, unless the servers have shown that the clock is far ahead.
func (n *Node) TokenExpired() bool {
	token := n.State.Identity
	return token != nil && !token.Expires.IsZero() && !token.Expires.After(n.Now) &&
		!n.Credentials().TokenAcceptedAt.After(token.Expires.Add(tokenLeeway+clockSlack))
}

// TokenSpent reports whether the servers refuse the stored identity token, or are about to. Their answer counts
// for more than this machine's clock, which after a night switched off may still have the time at which it stopped.
func (n *Node) TokenSpent() bool {
	said := n.Credentials()
	agentRuns := n.AgentRuns()
	switch {
	case n.State.Identity == nil || n.Lacks(State) != "":
		return false
	case agentRuns && Before(n.ClientVersion(), firstWithTokens):
		// A later release left it, and this one does not read it.
		return false
	case said.TokenRefused:
		return true
	case agentRuns:
		// Its next heartbeat renews a token that the servers still take.
		return n.TokenExpired() && said.TokenAcceptedAt.IsZero() && n.Now.Sub(n.State.Identity.Expires) > tokenLeeway
	}
	return n.TokenExpired()
}

// SecretSuffices reports whether an agent with no identity token would be taken for this node at once.
// Servers ask for an introduction only of a node that they do not know.
func (n *Node) SecretSuffices() bool {
	return n.Credentials().SecretAccepted && n.Cluster.Node != nil && !n.MayBeClone() &&
		n.Identity.IDFile == IDSound && n.Identity.SecretFile == IDSound
}
