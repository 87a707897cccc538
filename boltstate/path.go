package boltstate

import (
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The names of Nomad's buckets and keys.
const (
	bucketMeta     = "meta"
	bucketAllocs   = "allocations"
	bucketChecks   = "check_results"
	bucketDrivers  = "drivermanager"
	bucketDevices  = "devicemanager"
	bucketPlugins  = "dynamicplugins"
	bucketNodeMeta = "nodemeta"
	bucketNode     = "node"
	bucketVolumes  = "host_volumes_to_create"
	bucketIdentity = "node_identity"

	keyVersion      = "version"
	keyAlloc        = "alloc"
	keyDeploy       = "deploy_status"
	keyNetwork      = "network_status"
	keyAcknowledged = "acknowledged_state"
	keyVolumes      = "alloc_volume"
	keyIdentities   = "alloc_identities"
	keyConsulTokens = "alloc_consul_acl_token_identities"
	keyTaskState    = "task_state"
	keyLocalState   = "local_state"
	keyRegistration = "node_registration"
	keyIdentity     = "node_identity_state"

	taskPrefix = "task-"
)

// Path names a record or bucket: the buckets from the top, then the key.
type Path []string

// AllocPath returns the path of an allocation's bucket.
func AllocPath(allocID string) Path { return Path{bucketAllocs, allocID} }

func taskPath(allocID, task string) Path { return Path{bucketAllocs, allocID, taskPrefix + task} }

// IdentityPath returns the path of the node's identity token.
func IdentityPath() Path { return Path{bucketIdentity, keyIdentity} }

// RegistrationPath returns the path of the agent's note that it has registered before. While that
// is there, the agent offers its identity token or its secret, and never an introduction token.
func RegistrationPath() Path { return Path{bucketNode, keyRegistration} }

// AllocRecordPath returns the path of an allocation's own record, which has its job.
func AllocRecordPath(allocID string) Path { return Path{bucketAllocs, allocID, keyAlloc} }

// AcknowledgedPath returns the path of the last report on an allocation that a server accepted.
func AcknowledgedPath(allocID string) Path { return Path{bucketAllocs, allocID, keyAcknowledged} }

// DeployPath returns the path of the agent's verdict on an allocation's health.
func DeployPath(allocID string) Path { return Path{bucketAllocs, allocID, keyDeploy} }

// AllocID returns the allocation in whose bucket a record lies, or "".
func (p Path) AllocID() string {
	if len(p) > 2 && p[0] == bucketAllocs {
		return p[1]
	}
	return ""
}

// Task returns the task in whose bucket a record lies, or "".
func (p Path) Task() string {
	if len(p) != 4 {
		return ""
	}
	return strings.TrimPrefix(p[2], taskPrefix)
}

// IsAllocRecord reports whether p is an AllocRecordPath.
func (p Path) IsAllocRecord() bool { return p.isBesideTasks() && p[2] == keyAlloc }

// IsAcknowledged reports whether p is an AcknowledgedPath.
func (p Path) IsAcknowledged() bool { return p.isBesideTasks() && p[2] == keyAcknowledged }

// IsSideRecord reports whether p is a record of an allocation other than its own and its tasks'. The agent writes those again.
func (p Path) IsSideRecord() bool { return p.isBesideTasks() && p[2] != keyAlloc }

// IsLocalState reports whether p is the record with a task's handle.
func (p Path) IsLocalState() bool { return len(p) == 4 && p[3] == keyLocalState }

func (p Path) isBesideTasks() bool { return len(p) == 3 && p.AllocID() != "" }

// String joins the path with slashes, quoting names that are not plain text.
func (p Path) String() string {
	names := make([]string, len(p))
	for i, name := range p {
		names[i] = name
		if quoted := strconv.Quote(name); quoted[1:len(quoted)-1] != name {
			names[i] = quoted
		}
	}
	return strings.Join(names, "/")
}

// child returns a new path one level below p.
func (p Path) child(name string) Path {
	return append(p[:len(p):len(p)], name)
}

// hexName is the JSON form of a name that is not UTF-8, which a JSON string
// would silently change.
type hexName struct {
	Hex string `json:"hex"`
}

// MarshalJSON writes a list of strings, with {"hex": ...} for a name that is
// not UTF-8.
func (p Path) MarshalJSON() ([]byte, error) {
	names := make([]any, len(p))
	for i, name := range p {
		names[i] = name
		if !utf8.ValidString(name) {
			names[i] = hexName{hex.EncodeToString([]byte(name))}
		}
	}
	return json.Marshal(names)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (p *Path) UnmarshalJSON(data []byte) error {
	var names []json.RawMessage
	if err := json.Unmarshal(data, &names); err != nil {
		return err
	}
	*p = nil
	for _, raw := range names {
		var name string
		if json.Unmarshal(raw, &name) != nil {
			var h hexName
			if err := json.Unmarshal(raw, &h); err != nil {
				return err
			}
			decoded, err := hex.DecodeString(h.Hex)
			if err != nil {
				return err
			}
			name = string(decoded)
		}
		*p = append(*p, name)
	}
	return nil
}
