package gather

import (
	"context"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/cni"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// The plugin is run only if a CNI file is missing.
func wantsBridgePlugins(l *look, n *node.Node) bool {
	return n.Copied == "" && l.Host.Live() && n.Host.Sources.CNI.Known() && n.Host.LacksCNIFiles()
}

func (l *look) readBridgePlugins(ctx context.Context, n *node.Node) facts {
	ctx, cancel := machine.Share(ctx, 2, 3*time.Second)
	defer cancel()
	releases := cni.BridgeReleases(ctx, n.Settings.CNIPath)
	return func(n *node.Node) { n.Host.BridgePlugins = releases }
}

func failBridgePlugins(n *node.Node, _ error) { n.Host.BridgePlugins = []string{node.UnaskedPlugin} }
