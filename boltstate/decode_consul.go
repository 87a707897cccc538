package boltstate

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

// This file reads what makes the agent call Consul when it restores an allocation, and the tokens that it got there.

// ConsulLogin is a workload identity of a service or a task, with which the agent logs in to Consul.
type ConsulLogin struct {
	Cluster string `json:"cluster"`
	// Stored says that the allocation's records have the token of an earlier login.
	Stored bool `json:"stored,omitempty"`
	// TokenID is the name that such a token has. It is not in the JSON form.
	TokenID string `json:"-"`
}

// Envoy is zero unless the task is a Connect sidecar or gateway.
type Envoy struct {
	// Bootstraps is true for each such task: the agent runs `consul connect envoy` to write its config.
	Bootstraps bool `json:"bootstraps,omitempty"`
	// Bootstrapped is true if its record has the agent skip that.
	Bootstrapped bool `json:"bootstrapped,omitempty"`
	// AsksVersion is true if the agent may ask Consul which Envoy to run, since the job does not pin the image.
	AsksVersion bool `json:"asks_version,omitempty"`
}

// defaultCluster is the name of a Vault or Consul cluster that the job does not name.
const defaultCluster = "default"

// taskIdentities reads a task's named identities, and returns the names of those that are for Consul.
func (d *decoder) taskIdentities(t *Task) (forConsul []string) {
	for range d.Elements() {
		t.HasIdentities = true
		if name := d.identity(&t.Given); strings.HasPrefix(name, "consul_") {
			forConsul = append(forConsul, name)
		}
	}
	return forConsul
}

func taskLogin(task, identity string) ConsulLogin {
	return ConsulLogin{Cluster: strings.TrimPrefix(identity, "consul_"), TokenID: identity + "/" + task}
}

// serviceLogins is for services whose cluster has been filled in.
func serviceLogins(services []Service) (logins []ConsulLogin) {
	for _, s := range services {
		if s.Provider == "consul" && s.Identity != "" {
			logins = append(logins, ConsulLogin{Cluster: cmp.Or(s.ConsulCluster, defaultCluster), TokenID: s.Identity})
		}
	}
	return logins
}

// image reads from a driver's config only the image that it names.
func (d *decoder) image() (image []byte) {
	for key := range d.Entries() {
		if string(key) == "image" && d.Peek() == msgpack.TokenString {
			image = d.Bytes()
		}
	}
	return image
}

// envoyOf takes a task's Kind, such as connect-proxy:web.
func envoyOf(kind, image []byte) Envoy {
	switch role, _, _ := bytes.Cut(kind, []byte(":")); string(role) {
	case "connect-proxy", "connect-ingress", "connect-terminating", "connect-mesh":
		// The default image is in the node's metadata, and has the variable for Envoy's version in it.
		asks := bytes.Contains(image, []byte("${NOMAD_envoy_version}")) || bytes.Contains(image, []byte("${meta."))
		return Envoy{Bootstraps: true, AsksVersion: asks}
	}
	return Envoy{}
}

// ConsulToken is a token that the agent got by logging an allocation in to Consul, and has not revoked.
type ConsulToken struct {
	Cluster string `json:"cluster"`
	// These are what a logout needs, and are not in the JSON form.
	SecretID  string `json:"-"`
	Namespace string `json:"-"`
	Partition string `json:"-"`
}

// consulTokens leaves out a token that does not decode, as the agent does. It marks the logins that have one.
func (d *decoder) consulTokens(logins []ConsulLogin) (tokens []ConsulToken) {
	for range d.Elements() {
		var cluster, id string
		var stored struct{ SecretID, Namespace, Partition string }
		for name := range d.Members() {
			switch string(name) {
			case "Cluster":
				cluster = d.Text()
			case "TokenID":
				id = d.Text()
			case "ACLToken":
				text, _ := base64.StdEncoding.AppendDecode(nil, d.Bytes())
				_ = json.Unmarshal(text, &stored)
			}
		}
		if stored.SecretID == "" {
			continue
		}
		tokens = append(tokens, ConsulToken{cluster, stored.SecretID, stored.Namespace, stored.Partition})
		for i, login := range logins {
			logins[i].Stored = login.Stored || login.Cluster == cluster && login.TokenID == id
		}
	}
	return tokens
}

// consulBlock is the consul block of a group or a task.
type consulBlock struct{ namespace, cluster string }

func (d *decoder) consulBlock() (block consulBlock) {
	for name := range d.Members() {
		switch string(name) {
		case "Namespace":
			block.namespace = d.Text()
		case "Cluster":
			block.cluster = namedCluster(d.Text())
		}
	}
	return block
}

// namedCluster is empty for the default cluster, whose name only newer releases fill in.
func namedCluster(name string) string {
	if name == defaultCluster {
		return ""
	}
	return name
}

// applyTo fills in what the Consul services do not say themselves.
func (block consulBlock) applyTo(services []Service) {
	for i := range services {
		if s := &services[i]; s.Provider == "consul" {
			s.ConsulNamespace, s.ConsulCluster = cmp.Or(s.ConsulNamespace, block.namespace), cmp.Or(s.ConsulCluster, block.cluster)
		}
	}
}
