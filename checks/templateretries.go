package checks

import (
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var templateRetries = Check{
	ID:    "config.template-retries",
	Title: "a long outage will kill tasks with templates",
	Finds: "A task has a template that asks Nomad, Vault or Consul, and the agent is set to give up on such a template and kill " +
		"the task, by default after about five minutes. This is a notice, and a warning while the servers, Vault or Consul are down.",
	Fixes: "A config file is added that lets templates retry for ever. This needs confirming, and a limit that you set yourself is " +
		"kept. The finding remains until the agent has been restarted. If the release of Nomad is unknown or older than 1.7.7, you only get advice, since such a file could reset other " +
		"template settings.",
	Symptom: "Template failed",
	needs:   node.State,
	run: func(n *node.Node, found func(Finding)) {
		f := Finding{Severity: Notice, Subject: "client.template"}
		running, behind := n.RunningSettings()
		settings := running.ForRelease(n.ClientVersion())
		limits := settings.TemplateRetries
		// The release is not known during an outage, and most releases have a limit.
		if n.ClientVersion() == "" {
			limits = running.ForRelease(node.TemplateRetriesLimited.Since()).TemplateRetries
		}
		var exposed []string
		var shortest time.Duration
		for _, source := range []struct {
			name  string
			limit time.Duration
			out   bool
			asks  func(*boltstate.Task) bool
		}{
			{"Nomad", limits.Nomad, n.Reach.Outage != "", func(t *boltstate.Task) bool { return t.TemplatesAskNomad }},
			{"Vault", limits.Vault, slices.ContainsFunc(n.Vault, node.Health.Out), func(t *boltstate.Task) bool { return t.TemplatesAskVault }},
			{"Consul", limits.Consul, slices.ContainsFunc(n.ConsulClusters, node.Prerequisite{Hook: "template"}.FailsOn), func(t *boltstate.Task) bool { return t.TemplatesAskConsul }},
		} {
			ids := allocsWithTask(n, source.asks)
			if source.limit == 0 || len(ids) == 0 {
				continue
			}
			f.Evidence = append(f.Evidence, fmt.Sprintf("templates retry %s for about %s: %s", source.name, source.limit, text.Some(ids, 10)))
			if exposed = append(exposed, ids...); shortest == 0 || source.limit < shortest {
				shortest = source.limit
			}
			if source.out {
				f.Severity = Warning
			}
		}
		if len(exposed) == 0 {
			return
		}
		if n.ClientVersion() == "" {
			f.Evidence = append(f.Evidence, "the agent's release is not known, so the defaults of Nomad "+node.TemplateRetriesLimited.Since()+" are assumed")
		}
		slices.Sort(exposed)
		f.Message = fmt.Sprintf("An outage of more than about %s will kill the tasks with templates in %s.",
			shortest, text.Count(len(slices.Compact(exposed)), "allocation"))
		if name, content, ok := settings.TemplateRetriesFile(); behind {
			f.Message += " The file that lifts the limit is waiting for a restart of the agent."
			f.Fix = gate.ProposeRestart()
		} else if ok && n.Lacks(node.Directories) == "" {
			write := step.WriteConfig{Path: path.Join(settings.ConfigDir, name), Content: []byte(content)}
			f.Fix = gate.Propose("let templates retry for ever, with "+write.Path, step.List{write})
		} else {
			f.Advice = "To outlast any outage, set attempts = 0 in nomad_retry, vault_retry and consul_retry, in the client's template block."
		}
		found(f)
	},
}

// allocsWithTask returns the short IDs of the allocations that will run such a task.
func allocsWithTask(n *node.Node, test func(*boltstate.Task) bool) (ids []string) {
	for _, a := range n.Allocs() {
		if slices.ContainsFunc(a.TasksToRun(), test) {
			ids = append(ids, text.ShortID(a.ID))
		}
	}
	return ids
}
