package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// plainWord bounds what is passed on as a name.
var plainWord = regexp.MustCompile(`^[A-Za-z_][\w-]{0,63}$`)

// featureList collects the features of one allocation.
type featureList map[node.Feature]bool

// ReadSource returns the text of a file that a task's template names as its source or destination.
type ReadSource func(task, source string) (text []byte, ok bool)

// DescribeCopy notes on an allocation what only its whole copy tells: the hooks that it turns on, the
// features of its job, less those of other groups, and what each task reads and a new handle needs.
// With no ReadSource, a template's file may ask for anything.
func DescribeCopy(a *node.ServerAlloc, read ReadSource) {
	var whole struct{ Job block }
	err := json.Unmarshal(a.Copy, &whole)
	group := named(whole.Job["TaskGroups"], a.Group)
	if err != nil || group == nil {
		a.Features = []node.Feature{node.UnreadableJob}
		return
	}
	list := featureList{}
	if a.Record, err = boltstate.ReadCopy(a.ID, a.Copy); err != nil {
		list[node.UnreadableJob] = true
	}
	list.addBlock("Job", whole.Job, "TaskGroups")
	list.addBlock("TaskGroup", group, "")
	keys := metaKeysIn(metaKeysIn(nil, whole.Job), group)
	for i := range a.Tasks {
		t := &a.Tasks[i]
		task := named(group["Tasks"], t.Name)
		env := environmentOf(a, whole.Job, group, task)
		sources := sourceFiles{task: t.Name, env: env, read: read, texts: map[string][]byte{}}
		templates := sources.templatesOf(task)
		if a.Record != nil && a.Record.Task(t.Name) != nil {
			a.Record.Task(t.Name).ReadTemplateFiles(sources.text)
		}
		for _, template := range templates {
			list.addTemplate(template, task, t.State == boltstate.TaskRunning)
			if t.State == boltstate.TaskRunning {
				list.addRendered(template, sources)
			}
			keys = metaKeysIn(keys, template.text)
			t.UsesIdentity = t.UsesIdentity || template.needs()&boltstate.AsksNomad != 0
		}
		t.Inputs = inputsOf(task, templates, env, a.Namespace)
		list.addHandle(t, task, env)
	}
	a.Features, a.MetaNamed = slices.Sorted(maps.Keys(list)), sortedSet(keys)
}

// addBlock adds each field that is set in one of Nomad's structs and in those within it, but for one that the caller sees to.
func (l featureList) addBlock(structName string, b block, except string) {
	for field, value := range b {
		if !isSet(value) || field == except {
			continue
		}
		f, isChoice := node.FieldFeature(structName, word(field))
		if isChoice {
			// After cni/ or connect-proxy: comes a name of the operator's own.
			choice := fmt.Sprint(value)
			if i := strings.IndexAny(choice, "/:"); i >= 0 {
				choice = choice[:i]
			}
			f += node.Feature("=" + word(choice))
		}
		l[f] = true
		inner, keyed, _ := boltstate.FieldOf(structName, field)
		if byName, ok := value.(block); ok && keyed {
			value = slices.Collect(maps.Values(byName))
		}
		if inner != "" {
			for _, b := range blocks(value) {
				l.addBlock(inner, b, "")
			}
		}
	}
}

func (l featureList) addTemplate(t template, task block, running bool) {
	for _, name := range t.functions() {
		// Only a running task proves that the words of its template are Nomad's own. In one
		// that was refused, or in a file that has changed since, they could be anything, even a secret.
		if _, known := boltstate.FunctionNeeds(name); !known && (!running || t.inFile) {
			name = "other"
		}
		l[node.Feature("function."+word(name))] = true
	}
	if t.unparsed {
		l["function.unreadable"] = true
	}
	// A value can also reach the template by way of the task's environment.
	if strings.Contains(fmt.Sprint(t.text, task["Env"], task["Meta"]), "meta.") {
		l[node.ReadsNodeMeta] = true
	}
	varies := t.needs()&boltstate.Varies != 0 || t.readsEnv(newTokens(task))
	if varies && t.stopsTask() {
		l[node.RestartsOnRender] = true
	} else if t.drawsAtRandom() {
		l[node.OverwritesOnRender] = true
	}
}

// addRendered compares a running task's template with the file that it was rendered to.
// A change within what an action wrote is not seen.
func (l featureList) addRendered(t template, files sourceFiles) {
	// The agent takes even an absolute destination to be in the task's directory.
	path, known := files.env.expand(boltstate.InTaskDir(textOf(t.block, "DestPath")))
	if path = strings.TrimLeft(path, "/"); !known || path == "" || files.read == nil || t.unread || t.unparsed {
		return
	}
	switch rendered, ok := files.read(files.task, path); {
	case !ok && t.stopsTask():
		l[node.RestartsOnRender] = true
	case ok && !t.couldRender(string(rendered)):
		l[node.OverwritesOnRender] = true
	}
}

// newTokens names the variables that change at a rescue, since the task's named identities are signed again and log in again.
func newTokens(task block) (names []string) {
	for _, identity := range blocks(task["Identities"]) {
		name := textOf(identity, "Name")
		if names = append(names, "NOMAD_TOKEN_"+name); strings.HasPrefix(name, "consul_") {
			names = append(names, "CONSUL_TOKEN", "CONSUL_HTTP_TOKEN")
		}
	}
	return names
}

// addHandle notes what a new handle needs of the job. That is all that a driver's config can mean to a live task.
func (l featureList) addHandle(t *node.ServerTask, task block, env environment) {
	resources, _ := task["Resources"].(block)
	size, _ := resources["SecretsMB"].(float64)
	t.SecretsMB, t.ReservesCores = int(size), isSet(resources["Cores"])
	logs, _ := task["LogConfig"].(block)
	t.NoLogs = isSet(logs["Disabled"])
	if node.DriverNamed(t.Driver).Runtime != node.InDocker {
		return
	}
	config, _ := task["Config"].(block)
	t.AdvertisesIPv6, _ = strconv.ParseBool(fmt.Sprint(config["advertise_ipv6_address"]))
	var whole bool
	// The agent uses the map only for the port of a service at the container's own address.
	if t.PortMap, whole = portMapOf(config, env); !whole && isSet(task["Services"]) {
		l[node.AdvertisesUnread] = true
	}
}

// portMapOf reads Docker's port_map. whole is false if it leaves out a port that could not be worked out.
func portMapOf(config block, env environment) (ports map[string]int, whole bool) {
	whole = true
	for _, b := range blocks(config["port_map"]) {
		for label, value := range b {
			text, _ := env.expand(fmt.Sprint(value))
			port, err := strconv.Atoi(text)
			if err != nil {
				whole = false
				continue
			}
			if ports == nil {
				ports = map[string]int{}
			}
			ports[label] = port
		}
	}
	return ports, whole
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
