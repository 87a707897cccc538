package checks

import (
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/node/nodetest"
)

const (
	nodeID   = nodetest.NodeID
	webID    = nodetest.WebID
	otherID  = "bbbbbbbb-0000-4000-8000-000000000000"
	allocDir = nodetest.AllocDir
	cniDir   = nodetest.CNIDir
)

var now, webIP = nodetest.Now, nodetest.WebIP

// scene is a node for a test to bend. It starts as nodetest.Healthy.
type scene struct {
	*node.Node
	local  *boltstate.Alloc
	server *node.ServerAlloc
}

func newScene() *scene {
	n := nodetest.Healthy()
	return &scene{Node: n, local: n.State.Allocs[0], server: n.Cluster.Allocs[webID]}
}

// A bend is one change to a scene.
type bend func(*scene)

func both(bends ...bend) bend {
	return func(s *scene) {
		for _, b := range bends {
			b(s)
		}
	}
}

func processesGone(s *scene) { s.Host.Processes = nil }
func rebooted(s *scene)      { s.Host.Processes, s.Host.Namespaces, s.Host.RuleGroups = nil, nil, nil }
func deregistered(s *scene)  { s.Cluster.Services = nil }
func offline(s *scene)       { s.Offline, s.Cluster, s.Consul, s.Reach = true, nil, nil, node.Reach{} }
func unrecorded(s *scene)    { s.State.Allocs = nil }

// finished ends the allocation cleanly, as a job stop does.
func finished(s *scene) {
	rebooted(s)
	deregistered(s)
	s.Host.Reservations = nil
	s.local.DesiredStatus, s.local.Tasks[0].State = "stop", boltstate.TaskDead
	s.server.DesiredStatus, s.server.ClientStatus, s.server.Tasks[0].State = "stop", "complete", "dead"
}

func forgotten(s *scene) {
	delete(s.Cluster.Allocs, webID)
	s.Cluster.Gone[webID] = true
}

func serverHas(desired node.DesiredStatus, status node.ClientStatus) bend {
	return func(s *scene) { s.server.DesiredStatus, s.server.ClientStatus = desired, status }
}

func jobType(kind string) bend {
	return func(s *scene) { s.local.JobType, s.server.JobType = kind, node.JobType(kind) }
}

func driver(name string) bend {
	return func(s *scene) { s.local.Tasks[0].Driver, s.server.Tasks[0].Driver = name, name }
}

var unreadable = node.Reading{Status: node.ReadFailed, Detail: "permission denied"}

func dockerDown(s *scene) { s.Host.Sources.Docker = node.Reading{Status: node.ReadAbsent} }
func procHidden(s *scene) { s.Host.Sources.Processes = unreadable }
func copied(s *scene)     { s.Copied = "its tasks ran elsewhere" }

// A verdict is what a check must make of a scene that was bent.
type verdict struct {
	name string
	bend bend
	// want is "" for silence, or else the severity and the remedy, as in
	// "error safe", "warning confirm", "error stops" or "notice advice".
	want string
	// does are parts of actions that the fix must have, or with a leading "!" must not.
	does []string
	// says is a part of the message or the evidence.
	says string
}

func (s *scene) findings(check Check) []Finding {
	s.Link()
	all, _ := Run(s.Node)
	return slices.DeleteFunc(all, func(f Finding) bool { return f.Check != check.ID })
}

// expect runs a check on a scene bent by base, and then by each case.
func expect(t *testing.T, check Check, base bend, cases ...verdict) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := newScene()
			base(s)
			if c.bend != nil {
				c.bend(s)
			}
			found := s.findings(check)
			var got []string
			for _, f := range found {
				got = append(got, string(f.Severity)+" "+remedyOf(t, f))
			}
			if strings.Join(got, ", ") != c.want {
				t.Fatalf("got %q, want %q: %+v", got, c.want, found)
			}
			if len(found) > 0 {
				c.checkDetails(t, found[0])
			}
		})
	}
}

func remedyOf(t *testing.T, f Finding) string {
	switch {
	case f.Fix == nil && f.Advice == "":
		t.Errorf("neither a fix nor advice: %+v", f)
		return "nothing"
	case f.Fix == nil:
		return "advice"
	case len(f.Fix.Actions()) == 0:
		t.Errorf("a fix that does nothing: %+v", f)
	case f.Fix.StopsTask:
		return "stops"
	}
	return string(f.Fix.Safety)
}

func (c verdict) checkDetails(t *testing.T, f Finding) {
	if words := f.Message + "\n" + strings.Join(f.Evidence, "\n"); !strings.Contains(words, c.says) {
		t.Errorf("%q is not in:\n%s", c.says, words)
	}
	for _, part := range c.does {
		actions := strings.Join(f.Fix.Actions(), "\n")
		if part, banned := strings.CutPrefix(part, "!"); strings.Contains(actions, part) == banned {
			t.Errorf("wanted %q: %t, in:\n%s", part, !banned, actions)
		}
	}
}

func TestHealthyNodeHasNoFindings(t *testing.T) {
	s := newScene()
	s.Link()
	if findings, unchecked := Run(s.Node); len(findings)+len(unchecked) > 0 {
		t.Fatalf("findings %+v, unchecked %+v", findings, unchecked)
	}
}

func release(version string) bend { return func(s *scene) { s.Cluster.Node.Version = version } }
