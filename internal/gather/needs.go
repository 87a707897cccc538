package gather

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/cni"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// readConfigNeeds gives up early: a host volume may be on a mount that hangs, and no fix depends on the answer.
func (l *look) readConfigNeeds(ctx context.Context, _ *node.Node) facts {
	ctx, cancel := machine.Share(ctx, 8, 5*time.Second)
	defer cancel()
	needs, err := machine.Start(l.configNeeds).Wait(ctx)
	needs.Reading = machine.ReadingOf(err)
	return func(n *node.Node) { n.ConfigNeeds = needs }
}

func (l *look) configNeeds() (node.ConfigNeeds, error) {
	c := l.config
	const help = "pass the agent's config with --config"
	if !l.agent.ConfigKnown() {
		return node.ConfigNeeds{}, machine.WithHelp(errors.New("no agent config was read"), help)
	}
	if configured, err := c.Locate(""); c.DataDir != "" && (err != nil || !fsutil.Same(configured.StateDir(), l.Layout.StateDir())) {
		return node.ConfigNeeds{}, machine.WithHelp(errors.New("the config is that of the client in "+c.DataDir), help)
	}
	needs := node.ConfigNeeds{Paths: c.Paths, PluginDirs: c.CNIPaths(), NetworkDir: c.CNIConfigs()}
	for _, needed := range c.NeededPaths() {
		if _, err := os.Stat(needed.Value); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			needs.Missing = append(needs.Missing, needed)
		}
	}
	if name := c.NeededInterface(); name != "" && lacksInterface(name) {
		needs.Missing = append(needs.Missing, node.Needed{Kind: node.NeededInterface, Setting: "client.network_interface", Value: name})
	}
	for _, failed := range c.Unresolved {
		if !strings.HasPrefix(failed.Setting, agentconf.ConsulAddressSetting) {
			needs.Missing = append(needs.Missing, node.Needed{Kind: node.NeededAddress, Setting: failed.Setting, Value: failed.Cause.Error()})
		}
	}
	// The source "cni" reports a definition that cannot be read.
	needs.MissingPlugins, _ = cni.MissingPlugins(needs.NetworkDir, needs.PluginDirs)
	return needs, nil
}

// lacksInterface looks at the network of process 1, since this process may have one of its own.
func lacksInterface(name string) bool {
	first, err := procfs.NewProc(1)
	if err != nil {
		return false
	}
	interfaces, err := first.NetDev()
	_, present := interfaces[name]
	return err == nil && !present
}
