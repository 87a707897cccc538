package repair

import (
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/step"
)

// storedJournal is a journal as any release wrote it.
type storedJournal struct {
	*journal
	// Changes is what version 1 has in place of Steps.
	Changes []step.ChangeV1 `json:"changes"`
}

// upgrade makes the journal what this release would have written, and is false if a part is missing.
func (s storedJournal) upgrade() bool {
	s.Version = journalVersion
	for _, change := range s.Changes {
		entry, whole := change.Entry()
		if !whole {
			return false
		}
		s.Steps = append(s.Steps, entry)
	}
	// Earlier releases left the origin of a request empty. Its steps name the allocation.
	if s.Command == "forget" || s.Command == "refetch" {
		for i, origin := range s.Origins {
			if ids := s.allocsOfSteps(); origin == (gate.Origin{}) && len(ids) == 1 {
				s.Origins[i] = gate.Origin{Check: s.Command, AllocID: ids[0]}
			}
		}
	}
	return true
}
