package repair

import (
	"context"
	"errors"
	"io/fs"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/host"
)

// DeleteService removes a registration from Nomad's catalog.
func DeleteService(r cluster.Registration) Steps { return Steps{deleteService{r}} }

// DeregisterService removes a service and its checks from the local Consul agent.
func DeregisterService(id string) Steps { return Steps{deregister{id}} }

// WriteServers writes a config file that gives the agent its servers' addresses.
func WriteServers(path string, peers []string) Steps { return Steps{writeServers{path, peers}} }

type deleteService struct{ cluster.Registration }

func (s deleteService) String() string { return "delete Nomad service " + s.ID }
func (deleteService) phase() phase     { return phaseCatalogs }

func (deleteService) prepare(r *Run) (change, error) {
	if r.Nomad == nil {
		return change{}, errors.New("no server can be reached")
	}
	return change{Kind: kindFinal}, nil
}

func (s deleteService) apply(ctx context.Context, r *Run, _ change) error {
	return r.Nomad.DeleteService(ctx, s.Registration)
}

type deregister struct{ id string }

func (s deregister) String() string { return "deregister Consul service " + s.id }
func (deregister) phase() phase     { return phaseCatalogs }

func (deregister) prepare(r *Run) (change, error) {
	if r.Consul == nil {
		return change{}, errors.New("no Consul agent can be reached")
	}
	return change{Kind: kindFinal}, nil
}

func (s deregister) apply(ctx context.Context, r *Run, _ change) error {
	return r.Consul.Deregister(ctx, s.id)
}

type writeServers struct {
	path  string
	peers []string
}

func (s writeServers) String() string { return "write " + s.path }
func (writeServers) phase() phase     { return phaseConfig }

func (s writeServers) prepare(*Run) (change, error) {
	content, err := agentconf.ServersFile(s.path, s.peers)
	if err != nil {
		return change{}, err
	}
	c := change{Kind: kindWritten, Path: s.path, Content: content}
	old, err := host.SaveFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	c.File = &old
	return c, err
}

func (s writeServers) apply(context.Context, *Run, change) error {
	_, err := agentconf.WriteServers(s.path, s.peers)
	return err
}
