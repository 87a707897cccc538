package doctor

import (
	"strings"

	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/text"
)

// logRepairs logs and records what became of some fixes.
func logRepairs(log Log, record *laststart.Recorder, repairs []Repair) {
	recordRepairs(record, repairs...)
	type kind struct {
		check  string
		status RepairStatus
		held   string
	}
	counts, order := map[kind]int{}, []kind{}
	for _, r := range repairs {
		k := kind{check: r.Check, status: r.Status}
		if r.Status == Held {
			k.held = r.Detail
		}
		if counts[k]++; counts[k] == 1 {
			order = append(order, k)
		}
		switch {
		case counts[k] > maxLoggedFindings:
		case r.Status == Applied:
			log.Printf(LogNotice, "%s: %sdone: %s", r.Check, about(r.AllocID, r.Job), strings.TrimSuffix(r.Fix.Summary+": "+r.Subject, ": "))
		case r.Status == Planned:
			log.Printf(LogNotice, "%s: %swould %s", r.Check, about(r.AllocID, r.Job), strings.TrimSuffix(r.Fix.Summary+": "+r.Subject, ": "))
		case r.Status == Failed:
			log.Printf(LogError, "%s: %scould not %s", r.Check, about(r.AllocID, r.Job), r.Detail)
		}
	}
	for _, k := range order {
		if k.status == Held {
			log.Printf(LogNotice, "%s: skipped %s: %s", k.check, text.Count(counts[k], "fix"), k.held)
		} else if more := counts[k] - maxLoggedFindings; more > 0 {
			log.Printf(LogNotice, "%s: and %d more %s", k.check, more, k.status)
		}
	}
}
