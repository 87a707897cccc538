package cluster

import (
	"context"
	"errors"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/node"
)

// RunningConfig is a part of the config that an agent started with.
type RunningConfig struct {
	Shutdown node.Shutdown
	Plugins  agentconf.Plugins
}

// RunningConfig asks the running agent. With ACLs that takes a token with agent:read.
func (o *Caller) RunningConfig(ctx context.Context) (RunningConfig, error) {
	local, err := o.newHTTPRoute(o.localEndpoint())
	if err != nil {
		return RunningConfig{}, err
	}
	if o.tokenNeedsHTTPS() && !o.secureHTTP() {
		local = local.withToken("")
	}
	self, err := get[struct {
		Config struct {
			LeaveOnInt, LeaveOnTerm bool
			Client                  *struct{ Drain *struct{} }
			Plugins                 []struct {
				Name   string
				Config map[string]any
			}
		}
	}](ctx, local, "/v1/agent/self", nil)
	if err != nil {
		return RunningConfig{}, err
	}
	c := self.Config
	if c.Client == nil {
		return RunningConfig{}, errors.New("sent no client settings")
	}
	running := RunningConfig{
		Shutdown: node.Shutdown{Drain: c.Client.Drain != nil, LeaveOnInterrupt: c.LeaveOnInt, LeaveOnTerminate: c.LeaveOnTerm},
		Plugins:  agentconf.Plugins{},
	}
	for _, p := range c.Plugins {
		running.Plugins.Add(p.Name, p.Config)
	}
	return running, nil
}
