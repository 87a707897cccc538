package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Story writes one allocation's story.
func (p *Page) Story(s *Story) {
	a := s.Allocation
	field := func(name, value string) { p.item(name+spaces(12-len(name)), value) }
	field("Allocation", a.ID)
	if a.Job != "" {
		field("Job", fmt.Sprintf("%s (%s), group %s, namespace %s", a.Job, a.Type, a.Group, a.Namespace))
	}
	field("Views", fmt.Sprintf("local %s, host %s, server %s", a.Local, a.Host, a.Server))
	if a.Disagreement != "" {
		field("Disagree", a.Disagreement)
	}
	if len(a.Checks) > 0 {
		field("Found", string(a.Severity)+": "+strings.Join(a.Checks, ", "))
	}
	field("Network", s.Network)
	for _, address := range s.Addresses {
		field("Address", address.Name+" in "+strings.Join(address.Where, ", "))
	}
	for _, port := range s.Ports {
		field("Port", strings.TrimSuffix(fmt.Sprintf("%s %s:%d to %d", port.Label, port.HostIP, port.Value, max(port.To, 0)), " to 0"))
	}
	for _, service := range s.Services {
		field("Service", service.Name+" in "+strings.Join(service.Where, ", "))
	}
	for _, volume := range s.Volumes {
		field("Volume", describeVolume(volume))
	}
	p.tasks(s.Tasks, s.Findings)
	p.Findings(s.Findings)
	if len(s.Timeline) > 0 {
		p.Blank()
		p.Say("Timeline (UTC)")
	}
	for _, m := range s.Timeline {
		line := strings.TrimPrefix(m.Task+": "+m.Event, ": ")
		p.item("  "+m.Time.Format(time.DateTime)+"  ", strings.TrimSuffix(line+": "+m.Message, ": "))
	}
	if len(s.Others) > 0 {
		p.Blank()
		p.Say("The job has %s on this node. Give an ID to see one of them.", text.Count(len(s.Others), "other allocation"))
		p.allocTable(s.Others)
	}
	p.aboutNode(s.NodeChecks)
	p.gaps(&Document{Sources: s.Sources})
}

func describeVolume(v VolumeStory) string {
	line := fmt.Sprintf("%s: %s volume %s", v.Name, v.Type, v.Source)
	if v.ReadOnly {
		line += ", read-only"
	}
	if v.Path != "" {
		line += ", at " + v.Path
	}
	return line
}

func (p *Page) tasks(tasks []TaskStory, findings []checks.Finding) {
	var rows [][]string
	for _, t := range tasks {
		state, stored, alive := t.State, "-", "-"
		if t.Failed {
			state = "failed"
		}
		if t.StoredContainer != "" {
			stored = clipID(t.StoredContainer)
		} else if t.StoredPID != 0 {
			stored = fmt.Sprint("PID ", t.StoredPID)
		}
		if len(t.Containers) > 0 {
			alive = firstOf(clipID(t.Containers[0]), len(t.Containers))
		} else if len(t.PIDs) > 0 {
			alive = firstOf(fmt.Sprint("PID ", t.PIDs[0]), len(t.PIDs))
		}
		faulty := slices.ContainsFunc(findings, func(f checks.Finding) bool { return f.Task == t.Name && matters(f.Severity) })
		rows = append(rows, []string{markIf(faulty), clip(t.Name, 16), clip(t.Driver, 8), clip(state, 7), fmt.Sprint(t.Restarts), stored, alive})
	}
	if len(rows) > 0 {
		p.Blank()
		p.table([]string{"!", "TASK", "DRIVER", "STATE", "RESTARTS", "STORED", "ALIVE"}, rows)
	}
	for _, t := range tasks {
		if t.Cause != "" {
			p.Blank()
			p.Say("Why task %s stopped: %s.", t.Name, t.Cause)
		}
	}
}

// firstOf names the first of count things, and counts the rest.
func firstOf(first string, count int) string {
	return strings.TrimSuffix(fmt.Sprintf("%s +%d", first, count-1), " +0")
}

// clipID shortens a container's ID as Docker does.
func clipID(id string) string { return clip(id[:min(len(id), 12)], 12) }
