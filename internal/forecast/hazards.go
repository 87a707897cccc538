package forecast

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Hazard is a known bug of Nomad to which a restart exposes tasks that outlive it.
type Hazard struct {
	ID string `json:"id"`
	// Risk is a clause about each of the tasks.
	Risk string `json:"risk"`
	// FixedIn is empty if no release has the correction.
	FixedIn string        `json:"fixed_in,omitempty"`
	Tasks   []ExposedTask `json:"tasks"`
}

// ExposedTask is a task that a Hazard concerns.
type ExposedTask struct {
	AllocID string `json:"alloc_id"`
	Job     string `json:"job"`
	Task    string `json:"task"`
}

// Hazards returns those of a quick restart into the same release.
func Hazards(n *node.Node) []Hazard { return newScene(n, Event{}).hazards() }

func (s *scene) hazards() (all []Hazard) {
	if s.Reboot {
		return nil
	}
	for _, a := range s.now.Allocs() {
		if a.Alive() == node.No || a.IsFleetScan() || s.stopVerdict(a).fate == Lost || s.downtimeVerdict(a).fate == Lost {
			continue
		}
		for _, e := range a.HazardsOfRestart(s.release) {
			i := slices.IndexFunc(all, func(h Hazard) bool { return h.ID == e.ID })
			if i < 0 {
				i, all = len(all), append(all, Hazard{ID: e.ID, Risk: e.Risk, FixedIn: e.Mended.Since()})
			}
			for _, task := range e.Waiting {
				all[i].Tasks = append(all[i].Tasks, ExposedTask{a.ID, a.Spec().Job, task})
			}
		}
	}
	return all
}

// String names the bug and the jobs that it concerns, in sentences.
func (h Hazard) String() string {
	var jobs []string
	for _, t := range h.Tasks {
		jobs = append(jobs, t.Job)
	}
	slices.Sort(jobs)
	words := "The restart exposes " + text.Count(len(h.Tasks), "task") + " (" + text.Some(slices.Compact(jobs), 5) + ") to a known bug of Nomad, " + h.ID + ": " + h.Risk + "."
	if h.FixedIn != "" {
		words += " It is corrected in " + h.FixedIn + "."
	}
	return words
}
