package status

import (
	"fmt"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

func judgeLastStart(f *Facts) (items []Item) {
	s := f.LastStart
	journal := text.Command("journalctl", "-u", f.UnitName, "-t", "statedoctor")
	switch {
	case f.LastStartErr != nil:
		return []Item{item(Unknown, "Its record cannot be read: "+f.LastStartErr.Error()+".", "The next start writes a new one.")}
	case s == nil:
		return []Item{item(Notice, "None is recorded. The hooks record the next start of the agent.", "")}
	case s.Outdated:
		return []Item{item(Notice, "The running agent was started without the hooks. The record is of an earlier start.", "")}
	}
	warn := func(message string) { items = append(items, item(Warning, message, "")) }
	if s.Prestart.Failed(f.Now) {
		warn("prestart failed, or did not finish.")
	}
	if s.Poststart.Failed(f.Now) {
		warn("poststart failed, or did not finish.")
	}
	if failed := s.CountFixes(node.FixFailed); failed > 0 {
		warn(text.Count(failed, "fix") + " failed.")
	}
	if s.UnconfirmedStarts > 1 {
		warn(fmt.Sprintf("The agent was not seen to come up at the last %d starts.", s.UnconfirmedStarts))
	} else if s.Agent == node.AgentExited {
		warn("The agent exited as it started.")
	}
	if s.NotSurvivedCount > 0 {
		warn(text.Count(s.NotSurvivedCount, "allocation") + " did not survive it.")
	}
	if last := len(items) - 1; last >= 0 {
		items[last].Advice, items[last].Commands = "The record is below, and stays until the next start. The hooks' log has more:", []string{journal}
	}
	if items == nil && s.BeingWatched(f.Now) {
		return []Item{item(Notice, "poststart is still watching it.", "")}
	}
	return orOK(items, "No hook or fix failed, and no allocation was seen to be lost.")
}
