package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
	"github.com/statedoctor/statedoctor/internal/node"
)

// This file finds what the agent asks others for when it restores a job's tasks.

// inputsOf lists what a task reads, and cannot do without. namespace is its job's.
// A path that the job alone does not decide is left empty, and counts as not found.
func inputsOf(task block, templates []template, env environment, namespace string) (inputs []node.Input) {
	vault, _ := task["Vault"].(block)
	for _, secret := range blocks(task["Secrets"]) {
		config, _ := secret["Config"].(block)
		switch path, _ := env.expand(textOf(secret, "Path")); secret["Provider"] {
		case "nomad":
			inputs = append(inputs, node.Input{InBlock: true, Namespace: cmp.Or(textOf(config, "namespace"), namespace), Path: path})
		case "vault":
			inputs = append(inputs, node.Input{In: node.InVault, InBlock: true, Namespace: textOf(vault, "Namespace"), Path: strings.Trim(path, "/")})
		}
	}
	for _, t := range templates {
		if t.unread {
			inputs = append(inputs, node.Input{In: node.InFile})
		}
		calls := t.calls(env)
		for _, c := range calls {
			// A template that asks whether it is there is taken to read it only if it is.
			if c.argument != "" && slices.Contains(calls, templateCall{c.function + "Exists", c.argument}) {
				continue
			}
			input, needed := c.input(namespace, textOf(vault, "Namespace"))
			// With error_on_missing_key it also needs certain keys, and no value is looked into.
			if isSet(t.block["ErrMissingKey"]) && (input.In == node.InVariables || input.In == node.InVault) {
				input.Path = ""
			}
			if needed && !slices.Contains(inputs, input) {
				inputs = append(inputs, input)
			}
		}
	}
	return inputs
}

// input returns what the call waits for or fails without. The other functions take something that is absent for empty.
func (c templateCall) input(namespace, vaultNamespace string) (node.Input, bool) {
	path := strings.TrimSpace(c.argument)
	switch c.function {
	case "nomadVarListSafe":
		// It waits while its prefix is empty, which is not looked into.
		return node.Input{}, true
	case "nomadVar":
		path, in, _ := strings.Cut(path, "@")
		return node.Input{Namespace: cmp.Or(in, namespace), Path: strings.Trim(path, "/")}, true
	case "secret", "pkiCert":
		return node.Input{In: node.InVault, Namespace: vaultNamespace, Path: strings.Trim(path, "/")}, true
	case "key", "safeLs", "safeTree":
		// What follows a question mark names a namespace or a partition.
		if strings.Contains(path, "?") {
			path = ""
		}
		return node.Input{In: node.InConsul, Path: strings.TrimLeft(path, "/"), IsPrefix: c.function != "key"}, true
	case "file":
		// A relative path starts at the agent's working directory.
		if !strings.HasPrefix(path, "/") {
			path = ""
		}
		return node.Input{In: node.InFile, Path: path}, true
	}
	return node.Input{}, false
}

// namedMetaKey matches ${meta.KEY}, and "meta.KEY" as a template gives it to env.
var namedMetaKey = regexp.MustCompile("(?:\\$\\{|[\"`])meta\\.([^}\"`]*)")

// metaKeysIn adds the keys of the node's metadata that are named anywhere in a part of a job.
func metaKeysIn(keys []string, value any) []string {
	switch v := value.(type) {
	case string:
		for _, match := range namedMetaKey.FindAllStringSubmatch(v, -1) {
			keys = append(keys, match[1])
		}
	case block:
		for name, member := range v {
			if name != "TaskGroups" {
				keys = metaKeysIn(keys, member)
			}
		}
	case []any:
		for _, item := range v {
			keys = metaKeysIn(keys, item)
		}
	}
	return keys
}

// HasVariable says whether a variable that a task of an allocation with a Copy reads is there.
// It asks with the task's own workload identity first, and keeps nothing of the value.
func (c *Client) HasVariable(ctx context.Context, a *node.ServerAlloc, task string, v node.Input) node.Truth {
	routes := []route{c.operator()}
	var whole struct{ SignedIdentities map[string]string }
	if _ = json.Unmarshal(a.Copy, &whole); c.agentsServer && whole.SignedIdentities[task] != "" {
		routes = slices.Insert(routes, 0, route(c.overRPC(whole.SignedIdentities[task])))
	}
	switch exists, err := ask(routes, func(r route) (bool, error) { return r.hasVariable(ctx, v.Namespace, v.Path) }); {
	case err != nil:
		return node.Unknown
	case exists:
		return node.Yes
	}
	return node.No
}

func (c *rpcRoute) hasVariable(ctx context.Context, namespace, path string) (bool, error) {
	reply, err := call[struct{ Data *struct{} }](ctx, c, "Variables.Read", rpc.Args{Namespace: namespace, Path: path})
	return reply.Data != nil, err
}

func (c *httpRoute) hasVariable(ctx context.Context, namespace, path string) (bool, error) {
	reply, err := get[struct{ Path string }](ctx, c, "/v1/var/"+url.PathEscape(path), url.Values{"namespace": {namespace}})
	if notFound(err, "variable") {
		return false, nil
	}
	return reply.Path == path, err
}
