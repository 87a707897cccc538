package agentconf

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// DefaultPath is where Nomad's packages keep the agent's config.
const DefaultPath = "/etc/nomad.d"

// Limits on one config file.
const (
	maxFileBytes = 4 << 20
	maxDepth     = 64
)

// Load reads and merges files and directories in order, as `nomad agent -config` does.
func Load(paths []string) (*Config, error) { return Flags{Configs: paths}.Load() }

// Load reads the config that the flags name, and lays the other flags over it.
func (f Flags) Load() (*Config, error) {
	merged := &Config{ConsulEnv: f.ConsulEnv}
	for _, path := range f.Configs {
		files, err := filesOf(path)
		if err != nil {
			return nil, fmt.Errorf("config: %w", err)
		}
		for _, name := range files {
			text, err := fsutil.ReadFile(name, maxFileBytes)
			if err != nil {
				return nil, fmt.Errorf("config: %w", err)
			}
			file, err := parse(text)
			if err != nil {
				return nil, fmt.Errorf("config %s: %w", name, err)
			}
			if isExpired(name, text, file.Servers) {
				file.Expired = file.Servers
			}
			if info, err := os.Stat(name); err == nil && node.IsTemplateRetriesFile(name, text) && len(file.Templates) > 0 {
				file.Templates[0].Added = info.ModTime().UTC()
			}
			merged.merge(file)
		}
		abs, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		merged.Paths = append(merged.Paths, abs)
	}
	merged.merge(f.asFile())
	merged.resolveTemplates()
	merged.Docker = merged.docker.settings()
	return merged, merged.validate()
}

// filesOf returns a file itself, or a directory's config files in name order.
func filesOf(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		if !entry.IsDir() && isLoaded(entry.Name()) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}

// isLoaded reports whether the agent loads a file of this name from a config directory.
func isLoaded(name string) bool {
	ext := filepath.Ext(name)
	return (ext == ".hcl" || ext == ".json") && !strings.HasPrefix(name, ".#")
}

func (c *Config) validate() error {
	for _, setting := range []struct{ key, dir string }{
		{"data_dir", c.DataDir},
		{"client.state_dir", c.StateDir},
		{"client.alloc_dir", c.AllocDir},
		{"client.alloc_mounts_dir", c.AllocMountsDir},
	} {
		if setting.dir != "" && !filepath.IsAbs(setting.dir) {
			return fmt.Errorf("config: %s is %q, but Nomad needs an absolute path", setting.key, setting.dir)
		}
	}
	if c.HTTPPort < 0 || c.HTTPPort > 65535 {
		return errors.New("config: ports.http is not a port number")
	}
	if c.RPCPort < 0 || c.RPCPort > 65535 {
		return errors.New("config: ports.rpc is not a port number")
	}
	return nil
}
