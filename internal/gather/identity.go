package gather

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// identity is client-id and secret-id. The secret is kept apart from the Node, which holds none.
type identity struct {
	node.Identity
	secret string
}

func readIdentity(stateDir string) (own identity) {
	own.ID, own.IDFile = readUUID(filepath.Join(stateDir, "client-id"))
	own.secret, own.SecretFile = readUUID(filepath.Join(stateDir, "secret-id"))
	return own
}

// credentials are what the node may speak with. token is the identity token in state.db.
func (own identity) credentials(n *node.Node, token string) cluster.Credentials {
	c := cluster.Credentials{NodeID: own.ID, Copied: n.Copied != ""}
	if own.ID != "" {
		c.Secret = own.secret
	}
	if claims := n.State.Identity; claims != nil && claims.NodeID == own.ID {
		c.Token, c.TokenExpired = token, !claims.Expires.IsZero() && !claims.Expires.After(n.Now)
	}
	return c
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
