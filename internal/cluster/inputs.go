package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
	"github.com/statedoctor/statedoctor/internal/node"
)

// This file finds what the agent asks others for when it restores a job's tasks.

// consulLogins names the clusters that the agent logs in to for a group's or a task's identities.
func consulLogins(owner block) (clusters []string) {
	for _, service := range blocks(owner["Services"]) {
		if service["Provider"] != "nomad" && isSet(service["Identity"]) {
			clusters = append(clusters, cmp.Or(textOf(service, "Cluster"), node.DefaultConsul))
		}
	}
	for _, identity := range blocks(owner["Identities"]) {
		if cluster, ok := strings.CutPrefix(textOf(identity, "Name"), "consul_"); ok {
			clusters = append(clusters, word(cluster))
		}
	}
	return clusters
}

// inputsOf lists the variables and Vault secrets that a task reads. namespace is its job's.
func inputsOf(task block, namespace string) (inputs []node.Input) {
	for _, secret := range blocks(task["Secrets"]) {
		config, _ := secret["Config"].(block)
		if path := textOf(secret, "Path"); secret["Provider"] == "nomad" {
			inputs = append(inputs, node.Input{InBlock: true, Namespace: cmp.Or(textOf(config, "namespace"), namespace), Path: unlessInterpolated(path)})
		}
	}
	vault, _ := task["Vault"].(block)
	for _, template := range blocks(task["Templates"]) {
		nodes, _ := nodesOf(template)
		for _, n := range nodes {
			function, path := callOf(n)
			if isSet(template["ErrMissingKey"]) {
				path = ""
			}
			switch function {
			case "nomadVar":
				path, in, _ := strings.Cut(path, "@")
				inputs = append(inputs, node.Input{Namespace: cmp.Or(in, namespace), Path: strings.Trim(path, "/")})
			case "secret":
				inputs = append(inputs, node.Input{InVault: true, Namespace: textOf(vault, "Namespace"), Path: strings.Trim(path, "/")})
			}
		}
	}
	return inputs
}

func unlessInterpolated(path string) string {
	if strings.Contains(path, "${") {
		return ""
	}
	return path
}

// callOf returns the function that a node of a template calls, and its first argument if that is plain text.
func callOf(n parse.Node) (function, argument string) {
	call, ok := n.(*parse.CommandNode)
	if !ok || len(call.Args) == 0 {
		return "", ""
	}
	if name, ok := call.Args[0].(*parse.IdentifierNode); ok {
		function = name.Ident
	}
	if len(call.Args) > 1 {
		if text, ok := call.Args[1].(*parse.StringNode); ok {
			argument = text.Text
		}
	}
	return function, argument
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
