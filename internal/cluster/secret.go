package cluster

import "context"

// trySecret finds out whether the servers accept secret-id, which a token or a cluster with no
// ACLs would hide. From Nomad 1.7, only a node may fetch whole records, with ACLs or without.
// Under the lock there is no need: the node's list has been asked for with the secret, on any release.
func (c *Client) trySecret(ctx context.Context) {
	if c.mayClaim() {
		return
	}
	secret := c.options.self.credentials().Secret
	for _, r := range c.nodeRPC() {
		if r.token != secret {
			continue
		}
		if _, err := allocs[struct{}](ctx, r, []string{noSuchID}); isDenied(err) {
			c.options.self.refuse(secret)
		}
	}
}
