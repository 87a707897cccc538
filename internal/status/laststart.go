package status

import (
	"strings"

	"github.com/statedoctor/statedoctor/internal/text"
)

func judgeLastStart(f *Facts) []Item {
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
	if troubles := s.Troubles(f.Now); len(troubles) > 0 {
		return []Item{item(Warning, strings.Join(troubles, "; ")+".", "The record is below, and stays until the next start. The hooks' log has more:", journal)}
	}
	if s.BeingWatched(f.Now) {
		return []Item{item(Notice, "poststart is still watching it.", "")}
	}
	return orOK(nil, "No hook or fix failed, and no allocation was seen to be lost.")
}
