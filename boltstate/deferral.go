package boltstate

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

// A deferral is the mark that DeferServices leaves, as JSON after deferralPrefix
// in the allocation's DesiredDescription. The agent keeps that field when it
// saves the record, never reads or reports it, and overwrites it with the rest
// when it fetches the server's copy.
type deferral struct {
	Services []string `json:"services"`
	// Index is the AllocModifyIndex after lowering.
	Index uint64 `json:"index"`
	// MinHealthyTime is the job's own, which withHealthHeld replaced.
	MinHealthyTime time.Duration `json:"min_healthy_time"`
}

const deferralPrefix = "statedoctor deferred Nomad services: "

func parseDeferral(description string) (mark deferral, found bool) {
	text, found := strings.CutPrefix(description, deferralPrefix)
	if !found {
		return deferral{}, false
	}
	var parsed deferral
	if json.Unmarshal([]byte(text), &parsed) != nil || len(parsed.Services) == 0 {
		return deferral{}, false
	}
	return parsed, true
}

func (t *transaction) deferServices(allocID string) error {
	path := AllocRecordPath(allocID)
	record := t.get(path)
	a, err := usableAlloc(allocID, record)
	if err != nil {
		return err
	}
	mark, _ := parseDeferral(msgpack.StringOf(msgpack.Lookup(record, "Alloc", "DesiredDescription")))
	for _, s := range a.Services {
		if s.Provider == "nomad" {
			mark.Services = append(mark.Services, s.Name)
		}
	}
	if len(mark.Services) == 0 {
		return nil
	}
	slices.Sort(mark.Services)
	mark.Services, mark.MinHealthyTime = slices.Compact(mark.Services), a.MinHealthyTime

	// The agent fetches an allocation whose index is below the server's, as 0 and 1
	// always are. A marked record needs lowering again only if its index has moved:
	// an agent that reconnects an unknown allocation takes the index without the job.
	if index := a.AllocModifyIndex; index <= 1 {
		mark.Index = index
	} else if index != mark.Index {
		mark.Index = index - 1
	}
	text, err := json.Marshal(mark)
	if err != nil {
		return err
	}
	record = changeOwnGroup(withoutNomadServices(record), withHealthHeld)
	record = msgpack.Set(record, msgpack.Encode(mark.Index), "Alloc", "AllocModifyIndex")
	record = msgpack.Set(record, msgpack.Encode(deferralPrefix+string(text)), "Alloc", "DesiredDescription")
	// A stored result with no running check panics the agent if the real job no longer has that check.
	return errors.Join(t.putChecked(path, record), t.deleteChecks(allocID+"_"))
}

// withHealthHeld keeps a group from becoming healthy, or unhealthy by a deadline.
// The agent judges health once, and without the services it would ignore their
// checks. It starts over with the real settings when it fetches the real job.
//
// The agent ignores these settings while it has a verdict. They are changed even
// then, as a later edit may delete the verdict.
func withHealthHeld(group []byte) []byte {
	const year = 365 * 24 * time.Hour
	hold := func(strategy []byte) []byte {
		return msgpack.Set(msgpack.Set(strategy, msgpack.Encode(50*year), "MinHealthyTime"), msgpack.Encode(60*year), "HealthyDeadline")
	}
	// With no update block the agent does not judge a deployment. With no migrate block it uses defaults.
	return msgpack.Set(msgpack.Change(group, hold, "Update"), hold(msgpack.Lookup(group, "Migrate")), "Migrate")
}

func withoutNomadServices(record []byte) []byte {
	dropServices := func(owner []byte) []byte {
		return msgpack.Change(owner, msgpack.EachElement(func(service []byte) []byte {
			if msgpack.StringOf(msgpack.Lookup(service, "Provider")) == "nomad" {
				return nil
			}
			return service
		}), "Services")
	}
	return changeOwnGroup(record, func(group []byte) []byte {
		return msgpack.Change(dropServices(group), msgpack.EachElement(dropServices), "Tasks")
	})
}

// changeOwnGroup changes the allocation's own task group in an alloc record.
func changeOwnGroup(record []byte, fn func([]byte) []byte) []byte {
	own := msgpack.StringOf(msgpack.Lookup(record, "Alloc", "TaskGroup"))
	return msgpack.Change(record, msgpack.EachElement(func(group []byte) []byte {
		if msgpack.StringOf(msgpack.Lookup(group, "Name")) != own {
			return group
		}
		return fn(group)
	}), "Alloc", "Job", "TaskGroups")
}
