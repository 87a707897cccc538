package gather

import (
	"os"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/node"
)

func settingsOf(c *agentconf.Config) node.Settings {
	s := node.Settings{
		IsServer: c.IsServer, Shutdown: c.Shutdown, Discovery: c.Discovery(), Subnets: c.Subnets(), CNIPath: c.CNIPaths(),
		KeepContainers: c.Docker.RemoveContainers != nil && !*c.Docker.RemoveContainers, Podman: c.Podman.PodmanSettings,
	}
	for _, path := range c.Paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			s.ConfigDir = path
		}
	}
	for _, problem := range c.Unresolved {
		s.Problems = append(s.Problems, problem.Error())
	}
	if len(c.Paths) > 0 {
		s.Templates = &node.TemplateConfig{Blocks: c.Templates}
	}
	return s.ForRelease("")
}
