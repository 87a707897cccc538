package vault

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// HasSecret reports whether a task was seen to be able to read a secret again, by asking with the
// task's own token. It keeps nothing of the value. Only a key-value store is read: any other
// engine makes a new secret for each reader, so there it is enough that the token may use it.
func HasSecret(ctx context.Context, o Options, cluster, token string, secret node.Input) bool {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	c, block, err := open(o, cluster)
	if err != nil {
		return false
	}
	c.header = http.Header{"X-Vault-Token": {token}}
	if namespace := cmp.Or(secret.Namespace, block.Namespace); namespace != "" {
		c.header.Set("X-Vault-Namespace", namespace)
	}
	path, query, _ := strings.Cut(secret.Path, "?")
	var mount struct {
		Data struct {
			Type, Path string
			Options    struct{ Version string }
		}
	}
	if status, err := c.get(ctx, "sys/internal/ui/mounts/"+path, "", &mount); err != nil || status != http.StatusOK {
		return false
	}
	if engine := mount.Data.Type; engine != "kv" && engine != "generic" {
		return engine != ""
	}
	// A template may leave out the part of the path that version 2 added.
	key := strings.TrimPrefix(path, mount.Data.Path)
	if mount.Data.Options.Version == "2" && !strings.HasPrefix(key, "data/") && !strings.HasPrefix(key, "metadata/") {
		path = mount.Data.Path + "data/" + key
	}
	status, err := c.get(ctx, path, query, &struct{}{})
	return err == nil && status == http.StatusOK
}
