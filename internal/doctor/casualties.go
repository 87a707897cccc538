package doctor

import (
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/text"
)

// prestartSpan is how long before the agent's start prestart may have rewritten a
// lost allocation as stopped: systemd's default timeout.
const prestartSpan = 90 * time.Second

// Casualty is an allocation that did not survive the restart.
type Casualty struct {
	AllocID   string `json:"alloc_id"`
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Reason    string `json:"reason"`
}

// casualties logs each allocation that did not survive, and then the verdict.
func (p *Poststart) casualties(n *evidence.Node) []Casualty {
	casualties, running := []Casualty{}, 0
	for _, a := range n.Allocs() {
		if a.Server != nil && a.Server.Wanted() && a.Server.ClientStatus == "running" {
			running++
		}
		if why := p.loss(a); why != "" {
			casualties = append(casualties, Casualty{a.ID, a.Server.Namespace, a.Server.JobID, why})
			p.Log.Printf(LogWarning, "%sdid not survive the restart: %s", about(a.ID, a.Server.JobID), why)
		}
	}
	if !p.registered {
		p.Log.Printf(LogWarning, "the servers do not seem to have heard from the agent since its start, so what they say may be out of date")
	}
	p.Log.Printf(LogInfo, "the node is ready, with %s running; %d did not survive the restart", text.Count(running, "allocation"), len(casualties))
	return casualties
}

// loss is why an allocation from before the start has ended since, or empty if it has not.
func (p *Poststart) loss(a *evidence.Alloc) string {
	s := a.Server
	if s == nil || s.Created.After(p.since()) || s.ClientStatus == "complete" && s.DesiredStatus == "run" {
		return ""
	}
	if s.Wanted() {
		if s.ClientStatus == "running" && a.Alive() == evidence.No {
			return "the server shows it as running, but nothing of it is alive"
		}
		return ""
	}
	ended, since := !a.Finished(), p.since()
	if s.WasLost {
		since = since.Add(-prestartSpan)
	}
	for _, t := range s.Tasks {
		ended = ended || t.FinishedAt.After(since)
	}
	if a.Local != nil {
		for _, t := range a.Local.Tasks {
			ended = ended || t.FinishedAt.After(since)
		}
	}
	if !ended {
		return ""
	}
	return reason(a)
}

func reason(a *evidence.Alloc) string {
	var causes []string
	for _, t := range a.Server.Tasks {
		if t.Failed && t.Cause != "" {
			causes = append(causes, "task "+t.Name+": "+t.Cause)
		}
	}
	switch s := a.Server; {
	case s.WasLost:
		return "the servers marked it lost while the node was away"
	case len(causes) > 0:
		return strings.Join(causes, "; ")
	case s.ClientStatus == "failed":
		return "it failed; see " + text.Command("nomad", "alloc", "status", "-namespace="+s.Namespace, a.ID)
	case !s.DisconnectedAt.IsZero():
		return "the scheduler stopped it as the node reconnected"
	}
	return "the servers had stopped it"
}
