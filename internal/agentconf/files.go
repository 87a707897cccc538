package agentconf

import (
	"os"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// ChangedSince names a config file that was written after a time, or a directory from which
// one may have been removed, or is empty. The files that statedoctor writes do not count.
func (c *Config) ChangedSince(t time.Time) string {
	for _, path := range c.Paths {
		files, _ := filesOf(path) // Load has reported a path that cannot be read.
		settled := t
		for _, name := range files {
			info, err := os.Stat(name)
			if err == nil && !info.ModTime().After(t) {
				continue
			}
			if content, unread := fsutil.ReadFile(name, maxFileBytes); err != nil || unread != nil || !SetsOnlyServers(content) && !node.IsTemplateRetriesFile(name, content) {
				return name
			}
			// Renaming it into place changed the directory too.
			if renamed := info.ModTime().Add(time.Second); renamed.After(settled) {
				settled = renamed
			}
		}
		if info, err := os.Stat(path); err != nil || info.IsDir() && info.ModTime().After(settled) {
			return path
		}
	}
	return ""
}
