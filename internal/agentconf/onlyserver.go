package agentconf

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/statedoctor/statedoctor/internal/fsutil"
)

// IsOnlyServer reports whether the agent is a server that elects itself, and has never had another in
// its region. Others can join such a server without its config naming them, so that is read from the
// file in which it keeps the members of its gossip pool.
func (c *Config) IsOnlyServer(dataDir string) bool {
	if !c.IsServer || c.BootstrapExpect != 1 {
		return false
	}
	dir := cmp.Or(c.ServerDataDir, filepath.Join(dataDir, "server"))
	snapshot, _ := fsutil.ReadFile(filepath.Join(dir, "serf", "snapshot"), maxFileBytes) // unread, it shows no member
	members := map[string]bool{}
	for line := range strings.Lines(string(snapshot)) {
		// The line is "alive: NAME.REGION ADDRESS".
		member, alive := strings.CutPrefix(line, "alive: ")
		if name := member[:max(0, strings.LastIndex(member, " "))]; alive && strings.HasSuffix(name, "."+cmp.Or(c.Region, "global")) {
			members[name] = true
		}
	}
	return len(members) == 1
}
