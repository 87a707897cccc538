package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

const (
	// leaderPoll is the pause between looks for a leader.
	leaderPoll = 500 * time.Millisecond
	// electionGrace is given to servers that are back but whose API cannot say
	// whether they have a leader yet.
	electionGrace = 5 * time.Second
	// lockPatience outlasts a scan that happens to be reading state.db.
	lockPatience = 2 * time.Second
	// maxLoggedFindings bounds the lines about what was not fixed.
	maxLoggedFindings = 20
)

// Prestart readies a node for its agent.
type Prestart struct {
	*Doctor
	Log Log
	// ServersFile, if set, is kept filled with the cluster's peers.
	ServersFile string
	// Waiting is called as the wait for a leader begins, and with false if one is found.
	Waiting func(bool)

	lines int
}

// Run applies the safe fixes, and waits for a leader if there is an outage that
// would fail an allocation. It does both again after a wait, since the servers
// may prove more. The fixes come first so that they are made even if no leader comes.
func (p *Prestart) Run(ctx context.Context) (*Result, error) {
	result, err := p.fix(ctx)
	if result == nil {
		return nil, err
	}
	if exposed := count(result.Findings, "start.no-servers"); exposed > 0 {
		p.logf(LogWarning, "start.no-servers: waiting for a leader, which %s will need; %s",
			text.Count(exposed, "allocation"), result.Node.Reach.Outage)
		p.Waiting(true)
		if !p.waitForLeader(ctx) {
			p.logf(LogError, "start.no-servers: no leader (%s); started now, %s may fail", context.Cause(ctx), text.Count(exposed, "allocation"))
			return result, err
		}
		p.Waiting(false)
		earlier := slices.DeleteFunc(result.Repairs, func(r Repair) bool { return r.Status != Applied })
		if result, err = p.fix(ctx); result == nil {
			return nil, err
		}
		result.Repairs = append(earlier, result.Repairs...)
	}
	refreshServers(ctx, p.Doctor, result.Node, p.ServersFile, p.log)
	p.logRemaining(result)
	if p.lines == 0 && err == nil {
		p.logf(LogInfo, "%s checked; nothing to repair", text.Count(len(result.Node.State.Allocs), "allocation"))
	}
	return result, err
}

// log counts the lines, so that a run that had nothing to say can say so.
func (p *Prestart) log(priority Priority, line string) {
	p.lines++
	p.Log(priority, line)
}

func (p *Prestart) logf(priority Priority, format string, args ...any) {
	Log(p.log).Printf(priority, format, args...)
}

func count(findings []checks.Finding, check string) int {
	n := 0
	for _, f := range findings {
		if f.Check == check {
			n++
		}
	}
	return n
}

func (p *Prestart) fix(ctx context.Context) (*Result, error) {
	options := RepairOptions{Command: "prestart", Policy: repair.Policy{SafeOnly: true}}
	result, err := p.Repair(ctx, options)
	for giveUp := time.Now().Add(lockPatience); errors.Is(err, ErrAgentRunning) && result == nil && time.Now().Before(giveUp); {
		if p.refuseAgent(false) != nil || sleep(ctx, 100*time.Millisecond) != nil {
			break
		}
		result, err = p.Repair(ctx, options)
	}
	if result == nil {
		return nil, err
	}
	for _, r := range result.Repairs {
		what := strings.TrimSuffix(r.Fix.Summary+": "+r.Subject, ": ")
		switch r.Status {
		case Applied:
			p.logf(LogNotice, "%s: %sdone in run %s: %s", r.Check, about(r.AllocID, r.Job), result.Run, what)
		case Failed:
			p.logf(LogError, "%s: %scould not %s", r.Check, about(r.AllocID, r.Job), r.Detail)
		}
	}
	return result, err
}

// waitForLeader reports whether the outage ended before the time ran out.
func (p *Prestart) waitForLeader(ctx context.Context) bool {
	began, lastOutage := time.Now(), time.Now()
	for sleep(ctx, leaderPoll) == nil {
		switch reach := p.Connect(ctx); {
		case ctx.Err() != nil:
		case reach.Address != "":
			p.logf(LogNotice, "%s has a leader after %s", reach.Address, time.Since(began).Round(time.Second))
			return true
		case reach.Outage != "":
			lastOutage = time.Now()
		case time.Since(lastOutage) > electionGrace:
			p.logf(LogNotice, "a server accepts connections again after %s", time.Since(began).Round(time.Second))
			return true
		}
	}
	return false
}

func (p *Prestart) logRemaining(result *Result) {
	logged := 0
	for _, f := range result.Findings {
		if f.Severity == checks.Notice || f.Check == "start.slow-discovery" && p.ServersFile != "" {
			continue
		}
		if logged++; logged > maxLoggedFindings {
			p.logf(LogWarning, "there is more; `statedoctor scan --live` lists it all")
			break
		}
		priority := LogWarning
		if f.Severity == checks.Error {
			priority = LogError
		}
		next := f.Advice
		if f.Fix != nil {
			next = "`statedoctor repair` can " + f.Fix.Summary + "."
		}
		if len(f.Commands) > 0 {
			next += " `" + strings.Join(f.Commands, "`, `") + "`"
		}
		p.logf(priority, "%s: %s%s %s", f.Check, about(f.AllocID, f.Job), f.Message, next)
	}
	for _, s := range result.Node.Sources() {
		switch n := result.Node; {
		case s.Status != evidence.Unavailable || s.Name == "state":
		case s.Name == "server" && n.Settings.IsServer && n.Reach.Address == "" && !n.Reach.Refused:
			p.logf(LogInfo, "%s checked without a server, since this agent is one", text.Count(len(n.State.Allocs), "allocation"))
		default:
			p.logf(LogWarning, "starting without the checks that need %s: %s (%s)", s.Name, s.Detail, cmp.Or(s.Help, "nothing was changed"))
		}
	}
}
