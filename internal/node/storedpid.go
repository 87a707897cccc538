package node

import "github.com/statedoctor/statedoctor/boltstate"

var reattached = map[Role]boltstate.PIDRole{
	RoleExecutor:     boltstate.PIDExecutor,
	RoleLogShipper:   boltstate.PIDLogmon,
	RoleDockerLogger: boltstate.PIDDockerLogger,
	RoleDriverPlugin: boltstate.PIDDriverPlugin,
	RoleDevicePlugin: boltstate.PIDDevicePlugin,
}

// Reattached names the record of a process that an agent kills if its socket does not answer. It is empty for any other.
func (p StoredPID) Reattached() boltstate.PIDRole { return reattached[p.Role] }
