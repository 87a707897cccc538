package cluster

import (
	"context"
	"errors"

	"github.com/statedoctor/statedoctor/internal/node"
)

// AgentShutdown asks the running agent what its config said about leaving when it
// started. With ACLs that takes a token with agent:read.
func (o *Options) AgentShutdown(ctx context.Context) (node.Shutdown, error) {
	local, err := o.newHTTPRoute(o.localEndpoint())
	if err != nil {
		return node.Shutdown{}, err
	}
	if o.tokenNeedsHTTPS() && !o.secureHTTP() {
		local = local.withToken("")
	}
	self, err := get[struct {
		Config struct {
			LeaveOnInt, LeaveOnTerm bool
			Client                  *struct{ Drain *struct{} }
		}
	}](ctx, local, "/v1/agent/self", nil)
	if err != nil {
		return node.Shutdown{}, err
	}
	c := self.Config
	if c.Client == nil {
		return node.Shutdown{}, errors.New("sent no client settings")
	}
	return node.Shutdown{Drain: c.Client.Drain != nil, LeaveOnInterrupt: c.LeaveOnInt, LeaveOnTerminate: c.LeaveOnTerm}, nil
}
