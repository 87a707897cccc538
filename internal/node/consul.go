package node

// ConsulView is what the local Consul agent holds for Nomad allocations.
type ConsulView struct {
	Services []ConsulService `json:"services,omitempty"`
	// Namespace is the one that was asked, which is the agent's own. It is empty for the default.
	Namespace string `json:"namespace,omitempty"`
	// MayHide says that ACLs may have kept services out of the list.
	MayHide bool `json:"may_hide,omitempty"`
}

// ConsulService is one allocation's service, or its sidecar proxy.
type ConsulService struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	AllocID string `json:"alloc_id"`
	Sidecar bool   `json:"sidecar,omitempty"`
	// Address is empty for a service that has the Consul agent's.
	Address string        `json:"address,omitempty"`
	Port    int           `json:"port,omitempty"`
	Checks  []ConsulCheck `json:"checks,omitempty"`
}

// ConsulCheck is a check without its output, which can hold secrets.
type ConsulCheck struct {
	Name   string      `json:"name"`
	Status CheckStatus `json:"status"`
	// Pushed says that Nomad runs it and tells Consul, so it lapses while the agent is down.
	Pushed bool `json:"pushed,omitempty"`
	// Lapsed says that it is critical because no result was pushed in time.
	Lapsed bool `json:"lapsed,omitempty"`
}
