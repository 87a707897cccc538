package logs

import (
	"strings"

	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

// MaxAlike bounds the lines about one kind of fix, and about what was not fixed.
const MaxAlike = 20

var fixStatuses = map[result.Status]node.FixStatus{
	result.Applied: node.FixApplied, result.Failed: node.FixFailed, result.Planned: node.FixPlanned, result.Held: node.FixHeld,
}

// Record notes what became of some fixes in the record of the start.
func Record(record *laststart.Recorder, repairs ...result.Repair) {
	for _, r := range repairs {
		record.Fix(r.Check, r.AllocID, r.Fix.Summary, fixStatuses[r.Status], r.Detail)
	}
}

// Repairs logs and records what became of some fixes.
func (l Log) Repairs(record *laststart.Recorder, repairs []result.Repair) {
	Record(record, repairs...)
	type kind struct {
		check  string
		status result.Status
		held   string
	}
	counts, order := map[kind]int{}, []kind{}
	for _, r := range repairs {
		k := kind{check: r.Check, status: r.Status}
		if r.Status == result.Held {
			k.held = r.Detail
		}
		if counts[k]++; counts[k] == 1 {
			order = append(order, k)
		}
		switch {
		case counts[k] > MaxAlike:
		case r.WaitsFor != "":
			l.Printf(Notice, "%s: %s%s: %s", r.Check, About(r.AllocID, r.Job), r.Fix.Summary, r.Detail)
		case r.Status == result.Applied:
			l.Printf(Notice, "%s: %sdone: %s", r.Check, About(r.AllocID, r.Job), strings.TrimSuffix(r.Fix.Summary+": "+r.Subject, ": "))
		case r.Status == result.Planned:
			l.Printf(Notice, "%s: %swould %s", r.Check, About(r.AllocID, r.Job), strings.TrimSuffix(r.Fix.Summary+": "+r.Subject, ": "))
		case r.Status == result.Failed:
			l.Printf(Error, "%s: %scould not %s: %s", r.Check, About(r.AllocID, r.Job), r.Fix.Summary, r.Detail)
		}
	}
	for _, k := range order {
		if k.status == result.Held {
			l.Printf(Notice, "%s: skipped %s: %s", k.check, text.Count(counts[k], "fix"), k.held)
		} else if more := counts[k] - MaxAlike; more > 0 {
			l.Printf(Notice, "%s: and %d more %s", k.check, more, k.status)
		}
	}
}
