package node

import "path/filepath"

// Layout is where one client keeps its things. Every path is absolute.
type Layout struct {
	DataDir        string `json:"data_dir"`
	StateDB        string `json:"state_db"`
	AllocDir       string `json:"alloc_dir"`
	AllocMountsDir string `json:"alloc_mounts_dir"`
}

// StateDir holds state.db and the node's identity files.
func (l Layout) StateDir() string { return filepath.Dir(l.StateDB) }

// Settings are the parts of the agent's config that checks read.
type Settings struct {
	IsServer bool     `json:"is_server,omitempty"`
	Shutdown Shutdown `json:"shutdown,omitzero"`
	// Discovery is how servers are found if the config gives no address.
	Discovery string `json:"discovery,omitempty"`
	// ConfigDir is a directory from which the agent loads every file, if it has one.
	ConfigDir      string   `json:"config_dir,omitempty"`
	Subnets        []string `json:"subnets,omitempty"`
	KeepContainers bool     `json:"keep_containers,omitempty"`
	// CNIPath lists the directories in which the agent looks for CNI plugins.
	CNIPath []string `json:"cni_path,omitempty"`
	// Podman has that driver's own settings. KeepContainers is Docker's.
	Podman PodmanSettings `json:"podman,omitzero"`
	// Problems name the settings that could not be worked out, and why.
	Problems []string `json:"problems,omitempty"`

	// Templates is what the files say about templates. It is nil if no config was read.
	Templates *TemplateConfig `json:"templates,omitempty"`
	// Release is the agent's, once ForRelease has been told it.
	Release string `json:"release,omitempty"`
	// TemplateRetries follows from Templates and Release. Nomad's defaults
	// differ by release, so until ForRelease it has only the limits that a file sets.
	TemplateRetries TemplateRetries `json:"template_retries,omitzero"`
}

// keepsContainers reports whether Docker's driver, or Podman's, is set to leave an ended task's container in place.
func (s Settings) keepsContainers(podman bool) bool {
	if podman {
		return s.Podman.KeepContainers
	}
	return s.KeepContainers
}
