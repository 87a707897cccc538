package boltstate

import (
	"encoding/base64"
	"encoding/json"
)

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
