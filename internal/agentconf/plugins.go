package agentconf

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
)

// Plugins has the settings of each plugin block that sets any, as JSON. They may be secret.
type Plugins map[string]json.RawMessage

// Add lays one block over the earlier ones. As in the agent, one that sets anything replaces the whole of an earlier one.
func (p Plugins) Add(name string, config map[string]any) {
	if text, err := json.Marshal(config); len(config) > 0 && err == nil {
		p[name] = text
	}
}

// FirstUnlike names a plugin whose settings are not those that it has in other, or is empty.
func (p Plugins) FirstUnlike(other Plugins) string {
	for _, name := range slices.Sorted(maps.Keys(p)) {
		if !bytes.Equal(p[name], other[name]) {
			return name
		}
	}
	return ""
}
