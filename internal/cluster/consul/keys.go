package consul

import (
	"context"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// HasKey reports whether Consul was seen to have a key that a template reads, or any key beneath a prefix. It
// asks with the token if that is not empty, and else with the agent's own. It keeps nothing of the value.
func (c *Client) HasKey(ctx context.Context, token string, key node.Input) bool {
	query, cancel := c.query(ctx)
	defer cancel()
	path, datacenter, _ := strings.Cut(key.Path, "@")
	query.Token, query.Datacenter, query.Namespace = token, datacenter, key.Namespace
	if key.IsPrefix {
		keys, _, err := c.api.KV().Keys(path, "/", query)
		return err == nil && len(keys) > 0
	}
	pair, _, err := c.api.KV().Get(path, query)
	return err == nil && pair != nil
}
