package consul

import (
	"context"
	"errors"
	"net/http"

	"github.com/hashicorp/consul/api"

	"github.com/statedoctor/statedoctor/boltstate"
)

// LogOut revokes a token that a login gave. One that Consul no longer knows is no error.
func (c *Client) LogOut(ctx context.Context, token boltstate.ConsulToken) error {
	if token.SecretID == "" {
		// The client would offer the agent's own token in its place.
		return errors.New("the token's record has no secret")
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	options := api.WriteOptions{Token: token.SecretID, Namespace: token.Namespace, Partition: token.Partition}
	_, err := c.api.ACL().Logout(options.WithContext(ctx))
	if reply, replied := errors.AsType[api.StatusError](err); err == nil || replied && (reply.Code == http.StatusForbidden || reply.Code == http.StatusUnauthorized) {
		return nil
	}
	return c.explain(err)
}
