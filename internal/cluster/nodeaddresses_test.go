package cluster

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestTheNodesAddressesAreToldFromItsClouds(t *testing.T) {
	var w wireNode
	err := json.Unmarshal([]byte(`{
		"Attributes": {"unique.platform.aws.public-ipv4": "203.0.113.5", "unique.platform.aws.hostname": "node1", "unique.network.ip-address": "192.0.2.11"},
		"NodeResources": {"Networks": [{"IP": ""}, {"IP": "192.0.2.11"}], "NodeNetworks": [{"Addresses": [{"Address": "2001:db8::11"}, {"Address": "192.0.2.11"}]}, {}]}}`), &w)
	if got := fmt.Sprint(w.addresses()); err != nil || got != "{[192.0.2.11 2001:db8::11] [203.0.113.5]}" {
		t.Errorf("got %s, %v", got, err)
	}
}
