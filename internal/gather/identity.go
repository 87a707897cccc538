package gather

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

func readIdentity(stateDir string) node.Identity {
	var identity node.Identity
	identity.ID, identity.IDFile = readUUID(filepath.Join(stateDir, "client-id"))
	_, identity.SecretFile = readUUID(filepath.Join(stateDir, "secret-id"))
	return identity
}

// takeCredentials lets the node's own credentials be used. They are kept apart from n, which holds no secret.
func (g *Gatherer) takeCredentials(n *node.Node, file *boltstate.File) {
	if g.Cluster == nil {
		return
	}
	own := cluster.Credentials{NodeID: n.Identity.ID, Copied: n.Copied != ""}
	if own.NodeID != "" {
		own.Secret, _ = readUUID(filepath.Join(g.Layout.StateDir(), "secret-id"))
	}
	if claims := n.State.Identity; file != nil && claims != nil && claims.NodeID == own.NodeID && (claims.Expires.IsZero() || claims.Expires.After(n.Now)) {
		// The secret will do if the token cannot be read.
		own.Token, _ = file.NodeToken()
	}
	g.Cluster.SpeakAs(own)
}

func readUUID(path string) (string, node.IDState) {
	data, err := fsutil.ReadFile(path, 4096)
	id := strings.ToLower(strings.Trim(string(data), " \t\r\n\ufeff"))
	switch _, failed := errors.AsType[*fs.PathError](err); {
	case errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0:
		return "", node.IDMissing
	case failed && !errors.Is(err, syscall.EISDIR):
		return "", node.IDUnreadable
	case !uuid.Is(id):
		return "", node.IDMalformed
	case len(id) != len(data):
		return id, node.IDPadded
	}
	return id, node.IDSound
}
