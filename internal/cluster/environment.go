package cluster

import (
	"maps"
	"regexp"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// environment has those of a task's variables that its job alone decides.
type environment map[string]string

func environmentOf(a *node.ServerAlloc, job, group, task block) environment {
	env := environment{
		"NOMAD_ALLOC_ID": a.ID, "NOMAD_ALLOC_NAME": a.Name, "NOMAD_NAMESPACE": a.Namespace, "NOMAD_GROUP_NAME": a.Group,
		"NOMAD_JOB_ID": textOf(job, "ID"), "NOMAD_JOB_NAME": textOf(job, "Name"), "NOMAD_JOB_PARENT_ID": textOf(job, "ParentID"),
		"NOMAD_REGION": textOf(job, "Region"), "NOMAD_TASK_NAME": textOf(task, "Name"),
	}
	if i := strings.LastIndexByte(a.Name, '['); i >= 0 {
		env["NOMAD_ALLOC_INDEX"] = strings.TrimSuffix(a.Name[i+1:], "]")
	}
	for _, owner := range []block{job, group, task} {
		env.add("NOMAD_META_", owner["Meta"])
	}
	env.add("", task["Env"])
	return env
}

// add takes the variables of a meta or env block. One that names something unknown becomes unknown itself.
func (env environment) add(prefix string, values any) {
	before := maps.Clone(env)
	byName, _ := values.(block)
	for name := range byName {
		if value, ok := before.expand(textOf(byName, name)); ok {
			env[prefix+name] = value
		} else {
			delete(env, prefix+name)
		}
	}
}

var interpolation = regexp.MustCompile(`\$\{[^}]*\}`)

// expand replaces each ${NAME}. ok is false if one is not known.
func (env environment) expand(text string) (expanded string, ok bool) {
	ok = true
	expanded = interpolation.ReplaceAllStringFunc(text, func(match string) string {
		value, known := env[match[2:len(match)-1]]
		ok = ok && known
		return value
	})
	if !ok {
		return "", false
	}
	return expanded, true
}
