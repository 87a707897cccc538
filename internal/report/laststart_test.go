package report

import (
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/status"
)

func TestTheLastStartIsShownWhenItMatters(t *testing.T) {
	now := time.Now()
	fixes := func(status node.FixStatus) []node.StartFix { return []node.StartFix{{Status: status, Count: 1}} }
	for name, c := range map[string]struct {
		start   node.LastStart
		matters bool
	}{
		"uneventful":        {node.LastStart{Agent: node.AgentReady}, false},
		"under way":         {node.LastStart{UnconfirmedStarts: 1, Poststart: &node.HookRun{Time: now, Outcome: node.HookUnfinished}}, false},
		"mended":            {node.LastStart{Fixes: fixes(node.FixApplied), WaitedFor: []node.Awaited{node.AwaitedVault}}, false},
		"observed":          {node.LastStart{DryRun: true}, false},
		"would have mended": {node.LastStart{DryRun: true, Fixes: fixes(node.FixPlanned)}, true},
		"would have waited": {node.LastStart{DryRun: true, WouldWaitFor: []node.Awaited{node.AwaitedVault}}, true},
		"a fix failed":      {node.LastStart{Fixes: fixes(node.FixFailed)}, true},
		"a hook failed":     {node.LastStart{Prestart: &node.HookRun{Outcome: node.HookFailed}}, true},
		"a loss":            {node.LastStart{NotSurvivedCount: 1}, true},
		"the agent exited":  {node.LastStart{Agent: node.AgentExited}, true},
	} {
		var plain, verbose, ofStatus strings.Builder
		(&Page{W: &plain}).LastStart(&c.start, now)
		(&Page{W: &verbose, Verbose: true}).LastStart(&c.start, now)
		(&Page{W: &ofStatus}).Status(&status.Status{LastStart: &c.start}, now)
		if shown := plain.Len() > 0; shown != c.matters || verbose.Len() == 0 || !strings.Contains(ofStatus.String(), verbose.String()) {
			t.Errorf("%s: a scan shows %q, with --verbose %q, and status %q", name, &plain, &verbose, &ofStatus)
		}
	}
}
