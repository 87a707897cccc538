package forecast

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Disconnect is the setting with which the servers would keep a group's allocations through the downtime.
type Disconnect struct {
	Namespace string `json:"namespace,omitempty"`
	// Job is the one to edit: for a launched or dispatched job, its parent.
	Job   string `json:"job"`
	Group string `json:"group"`
	// Block is HCL for the group, and Remove names what it takes the place of there.
	Block  string   `json:"block"`
	Remove []string `json:"remove,omitempty"`
	// Fate is the worst that the group's allocations would then have, with the hooks on.
	Fate Fate `json:"fate"`
	// Cost is that of the block in any group, and Notes are for this one.
	Cost  string   `json:"cost"`
	Notes []string `json:"notes,omitempty"`
}

// usualWindow leaves room for a reboot that goes wrong, and for somebody to see to it.
const usualWindow = time.Hour

// childJob matches what Nomad adds to a job's ID for a launch or a dispatch.
var childJob = regexp.MustCompile(`/(periodic|dispatch)-\d[^/]*$`)

// disconnects returns a setting for each group that the downtime puts at risk. It forecasts
// the event again with all of them in place, and leaves out those that would not be enough.
func (s *scene) disconnects() (all []Disconnect) {
	advice, settings := map[string]Disconnect{}, map[string]boltstate.Disconnect{}
	for _, a := range s.now.Allocs() {
		// The servers prefer the replacement of a disconnected allocation once its job has changed.
		if atStake(a) && !a.IsFleetScan() && !a.Disconnected() && s.downtimeVerdict(a).fate.Harmful() {
			// On the oldest releases a group may already have all that there is.
			if d, set := s.disconnectFor(a); set != storedDisconnect(a) {
				advice[a.ID], settings[a.ID] = d, set
			}
		}
	}
	if len(advice) == 0 || node.WaitsForNodes.In(s.now.ClientVersion()) == node.No {
		return nil
	}
	n := *s.now
	changeAllocs(&n, func(a *boltstate.Alloc) {
		if d, advised := settings[a.ID]; advised {
			a.Disconnect = d
		}
	})
	n.Link()
	changed := newScene(&n, s.asked)
	if s.alwaysReplaces() {
		// No setting does better there than to win against the replacement.
		changed.outlook.OtherNodes = new(0)
	}
	for _, row := range changed.fates() {
		d, advised := advice[row.AllocID]
		if !advised || row.FateWithHooksOn.Compare(Reruns) > 0 {
			continue
		}
		if d.Fate = row.FateWithHooksOn; row.Fate.Compare(d.Fate) > 0 {
			d.Notes = append(d.Notes, "The hooks must be on too.")
		}
		if s.alwaysReplaces() && !onEveryNode(s.now.Alloc(row.AllocID)) {
			d.Fate = Unknown
		}
		i := slices.IndexFunc(all, func(o Disconnect) bool { return o.Namespace == d.Namespace && o.Job == d.Job && o.Group == d.Group })
		if i < 0 {
			all = append(all, d)
		} else if d.Fate.Compare(all[i].Fate) > 0 {
			all[i] = d
		}
	}
	slices.SortFunc(all, func(a, b Disconnect) int {
		return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Namespace, b.Namespace))
	})
	return all
}

func (s *scene) alwaysReplaces() bool {
	return node.ReplacesByPolicy.In(s.leastServerRelease()) == node.No
}

// disconnectFor returns the advice for an allocation's group, and the setting that the agent would then store.
func (s *scene) disconnectFor(a *node.Alloc) (Disconnect, boltstate.Disconnect) {
	spec, has := a.Spec(), storedDisconnect(a)
	d := Disconnect{Namespace: spec.Namespace, Job: childJob.ReplaceAllString(spec.Job, ""), Group: spec.Group}
	set := boltstate.Disconnect{LostAfter: max(usualWindow, has.LostAfter, roundUp(2*s.longestDowntime, time.Hour))}
	window := span(set.LostAfter)
	set.OlderForm = node.HasDisconnectBlock.In(s.leastServerRelease()) == node.No
	d.Remove = settingsIn(has)

	switch {
	case onEveryNode(a):
		d.Block = fmt.Sprintf("disconnect {\n  lost_after = %q\n}", window)
		if set.OlderForm {
			d.Block = fmt.Sprintf("max_client_disconnect = %q", window)
		}
		d.Cost = "If the node has really died, the allocation shows as unknown for " + window + ", and not as lost."
	case s.alwaysReplaces():
		d.Block = fmt.Sprintf("max_client_disconnect = %q", window)
		d.Cost = "This may not be enough. Before Nomad " + node.ReplacesByPolicy.String() + " a replacement always starts meanwhile, and stays if its node has the better score."
	case set.OlderForm:
		set.NeverRescheduled, d.Remove = true, append(d.Remove, "reschedule")
		d.Block = fmt.Sprintf("max_client_disconnect = %q\nreschedule {\n  attempts  = 0\n  unlimited = false\n}", window)
		d.Cost = "Nothing runs in its place while the node is away, for up to " + window + ", and an allocation that fails is not rescheduled. " +
			"Without the reschedule block a replacement starts, and before Nomad 1.8 the one with the better score stays."
	case has.Replace != nil && !*has.Replace, node.AlwaysReconciles.In(s.serverRelease()) != node.Yes:
		set.Replace = new(false)
		d.Block = fmt.Sprintf("disconnect {\n  lost_after = %q\n  replace    = false\n}", window)
		d.Cost = "Nothing runs in its place while the node is away. If the node has really died, that lasts until somebody runs `nomad alloc stop`."
	default:
		set.Reconcile = "keep_original"
		d.Block = fmt.Sprintf("disconnect {\n  lost_after = %q\n  reconcile  = %q\n}", window, set.Reconcile)
		d.Cost = "A replacement may run on another node meanwhile, and is stopped when this node is back, so for a time there are two. " +
			"If the node has really died, the allocation shows as unknown for " + window + "."
	}
	if has.StopOnClientAfter > 0 {
		d.Notes = append(d.Notes, "A node that is cut off would no longer stop the tasks, since Nomad refuses the two settings together. If they must never run twice, drain instead.")
	}
	if slices.ContainsFunc(a.Services("nomad"), func(service boltstate.Service) bool { return service.Task == "" }) {
		d.Notes = append(d.Notes, "prestart does not defer the Nomad services of a group with this setting, so a start of the agent during a long outage of the servers can then fail it.")
	}
	if spec.RunsOnce() && s.Reboot {
		d.Notes = append(d.Notes, "Batch work keeps its data through a reboot, and still starts over.")
	}
	if d.Job != spec.Job {
		d.Notes = append(d.Notes, "Only later launches get the setting.")
	}
	return d, set
}

// settingsIn names what a group says about a disconnect now. Nomad refuses one form beside the other.
func settingsIn(d boltstate.Disconnect) (names []string) {
	if !d.OlderForm {
		if d != (boltstate.Disconnect{}) {
			return []string{"disconnect"}
		}
		return nil
	}
	if d.Reconcile != "" {
		names = append(names, "disconnect")
	}
	if d.LostAfter > 0 {
		names = append(names, "max_client_disconnect")
	}
	if d.StopOnClientAfter > 0 {
		names = append(names, "stop_after_client_disconnect")
	}
	if d.Replace != nil && !*d.Replace {
		names = append(names, "prevent_reschedule_on_lost")
	}
	return names
}
