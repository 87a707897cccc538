package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/statedoctor/statedoctor/internal/node"
)

// innerBlocks names the block, or list of blocks, under each field whose own fields are features.
var innerBlocks = map[node.Feature]string{
	"group.Networks": "network", "group.Services": "service", "group.Volumes": "volume", "group.Disconnect": "disconnect",
	"service.Checks": "check", "task.Services": "service", "task.Templates": "template", "task.Resources": "resources",
	"task.Lifecycle": "lifecycle", "task.LogConfig": "logs", "task.Identity": "identity", "task.Identities": "identity",
	"group.Consul": "consul", "task.Vault": "vault", "task.Secrets": "secret",
}

// choices are the fields whose value is one of a few words, and a part of the feature.
var choices = []node.Feature{
	"job.Type", "network.Mode", "volume.Type", "service.Provider", "check.Type",
	"task.Driver", "lifecycle.Hook", "secret.Provider", "template.ChangeMode",
}

// plainWord bounds what is passed on as a name.
var plainWord = regexp.MustCompile(`^[A-Za-z_][\w-]{0,63}$`)

// block is a part of a job, with every field that the servers sent, known here or not.
type block = map[string]any

// featureList collects the features of one allocation.
type featureList map[node.Feature]bool

// DescribeCopy notes on an allocation what only its whole copy tells: the features
// of its job, less those of other groups, and what a new handle needs for each task.
func DescribeCopy(a *node.ServerAlloc) {
	var whole struct{ Job block }
	err := json.Unmarshal(a.Copy, &whole)
	group := named(whole.Job["TaskGroups"], a.Group)
	if err != nil || group == nil {
		a.Features = []node.Feature{node.UnreadableJob}
		return
	}
	list := featureList{}
	list.addBlock("job", whole.Job, "TaskGroups")
	list.addBlock("group", group, "Tasks")
	logins := consulLogins(group)
	for i := range a.Tasks {
		t := &a.Tasks[i]
		task := named(group["Tasks"], t.Name)
		list.addTask(t, task)
		t.Inputs, logins = inputsOf(task, a.Namespace), append(logins, consulLogins(task)...)
	}
	a.Features = slices.Sorted(maps.Keys(list))
	a.ConsulLogins, a.MetaNamed = sortedSet(logins), sortedSet(metaKeysIn(metaKeysIn(nil, whole.Job), group))
}

// addBlock adds each field that is set, but for those that the caller sees to.
func (l featureList) addBlock(kind string, b block, except ...string) {
	for field, value := range b {
		if !isSet(value) || slices.Contains(except, field) {
			continue
		}
		f := node.Feature(kind + "." + word(field))
		if slices.Contains(choices, f) {
			// After cni/ comes the name of the operator's own network.
			choice, _, _ := strings.Cut(fmt.Sprint(value), "/")
			f += node.Feature("=" + word(choice))
		}
		l[f] = true
		if byName, ok := value.(block); ok && f == "group.Volumes" {
			value = slices.Collect(maps.Values(byName))
		}
		if inner := innerBlocks[f]; inner != "" {
			for _, b := range blocks(value) {
				l.addBlock(inner, b)
			}
		}
	}
}

func (l featureList) addTask(t *node.ServerTask, task block) {
	l.addBlock("task", task, "Config")
	// Only a running task proves that the words of its config and templates are
	// Nomad's own. In one that was refused they could be anything, even a secret.
	addWord := func(kind, name string) {
		f := node.Feature(kind + "." + word(name))
		if t.State != "running" && !f.Known() {
			f = node.Feature(kind + ".other")
		}
		l[f] = true
	}
	config, _ := task["Config"].(block)
	driver := node.DriverNamed(t.Driver)
	for key, value := range config {
		if isSet(value) && (driver.Reattaches || driver.AdoptsByName) {
			addWord(t.Driver, key)
		}
	}
	for _, template := range blocks(task["Templates"]) {
		for _, name := range functionsOf(template) {
			addWord("function", name)
		}
		// The value can also reach the template by way of the task's environment.
		if strings.Contains(fmt.Sprint(template["EmbeddedTmpl"], task["Env"], task["Meta"]), "meta.") {
			l[node.ReadsNodeMeta] = true
		}
	}

	resources, _ := task["Resources"].(block)
	size, _ := resources["SecretsMB"].(float64)
	t.SecretsMB = int(size)
	logs, _ := task["LogConfig"].(block)
	t.NoLogs = isSet(logs["Disabled"])
	if vault, ok := task["Vault"].(block); ok {
		t.VaultCluster = cmp.Or(textOf(vault, "Cluster"), node.DefaultVault)
	}
	var literal bool
	if t.PortMap, literal = portMapOf(config); !literal {
		l["docker.port_map=variable"] = true
	}
}

// portMapOf reads Docker's port_map. literal is false if a port is not a plain number.
func portMapOf(config block) (ports map[string]int, literal bool) {
	for _, b := range blocks(config["port_map"]) {
		for label, value := range b {
			port, ok := value.(float64)
			if !ok {
				return nil, false
			}
			if ports == nil {
				ports = map[string]int{}
			}
			ports[label] = int(port)
		}
	}
	return ports, true
}

// functionsOf lists the functions that a template's text calls.
func functionsOf(template block) (names []string) {
	nodes, err := nodesOf(template)
	if err != nil {
		return []string{"unreadable"}
	}
	for _, n := range nodes {
		if function, ok := n.(*parse.IdentifierNode); ok {
			names = append(names, function.Ident)
		}
	}
	return names
}

// nodesOf parses a template's text, and returns every part of it.
func nodesOf(template block) (nodes []parse.Node, err error) {
	trees, root := map[string]*parse.Tree{}, parse.New("")
	root.Mode = parse.SkipFuncCheck
	if _, err := root.Parse(textOf(template, "EmbeddedTmpl"), textOf(template, "LeftDelim"), textOf(template, "RightDelim"), trees); err != nil {
		return nil, err
	}
	for _, tree := range trees {
		nodes = append(nodes, tree.Root)
	}
	for i := 0; i < len(nodes); i++ {
		nodes = append(nodes, partsOf(nodes[i])...)
	}
	return nodes, nil
}

func partsOf(n parse.Node) (parts []parse.Node) {
	switch n := n.(type) {
	case *parse.ListNode:
		if n != nil {
			return n.Nodes
		}
	case *parse.PipeNode:
		for i := 0; n != nil && i < len(n.Cmds); i++ {
			parts = append(parts, n.Cmds[i])
		}
	case *parse.CommandNode:
		return n.Args
	case *parse.ActionNode:
		return []parse.Node{n.Pipe}
	case *parse.TemplateNode:
		return []parse.Node{n.Pipe}
	case *parse.ChainNode:
		return []parse.Node{n.Node}
	case *parse.IfNode:
		return []parse.Node{n.Pipe, n.List, n.ElseList}
	case *parse.RangeNode:
		return []parse.Node{n.Pipe, n.List, n.ElseList}
	case *parse.WithNode:
		return []parse.Node{n.Pipe, n.List, n.ElseList}
	}
	return parts
}

func textOf(b block, field string) string {
	text, _ := b[field].(string)
	return text
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func word(name string) string {
	if !plainWord.MatchString(name) {
		return "other"
	}
	return name
}

func isSet(value any) bool {
	switch v := value.(type) {
	case block:
		return len(v) > 0
	case []any:
		return len(v) > 0
	}
	return value != nil && value != "" && value != false && value != 0.0
}

// blocks returns a block, or the blocks of a list.
func blocks(value any) (found []block) {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	for _, item := range list {
		if b, ok := item.(block); ok {
			found = append(found, b)
		}
	}
	return found
}

func named(list any, name string) block {
	for _, b := range blocks(list) {
		if b["Name"] == name {
			return b
		}
	}
	return nil
}
