package agentconf

import "maps"

// Chroot maps each path of the host that the agent copies into a chroot to its place
// there. It is nil if no config was read.
func (c *Config) Chroot() map[string]string {
	if len(c.ChrootEnv) > 0 || len(c.Paths) == 0 {
		return c.ChrootEnv
	}
	defaults := map[string]string{}
	for _, path := range []string{"/bin", "/etc", "/lib", "/lib32", "/lib64", "/run/resolvconf", "/run/systemd/resolve", "/sbin", "/usr"} {
		defaults[path] = path
	}
	return defaults
}

// addChroot merges a later file's entries, as the agent does.
func (c *Config) addChroot(later map[string]string) {
	if c.ChrootEnv == nil {
		c.ChrootEnv = later
	}
	maps.Copy(c.ChrootEnv, later)
}
