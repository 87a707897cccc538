package node

import (
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

// This file has what each release makes of records that Nomad itself can leave in state.db.

var (
	// DropsStaleResults has the agent delete a check result that it runs no check for. From 1.4.0 until then, it panics on one.
	DropsStaleResults = Change{"2.0.5", nil}
	// SurvivesNoJob has the agent delete the records of an allocation with no job. Before, it panics at every start.
	SurvivesNoJob = Change{"1.7.6", []string{"1.6.9", "1.5.16"}}

	checksInterpolated = Change{"1.6.3", []string{"1.5.10", "1.4.14"}}
	checkIDHasTLS      = Change{"1.9.6", nil}
)

// CheckIDForm is how a release makes the ID of a Nomad check.
func CheckIDForm(release string) boltstate.IDForm {
	switch interpolated, hasTLS := checksInterpolated.In(release), checkIDHasTLS.In(release); {
	case hasTLS == Yes:
		return boltstate.FormWithTLS
	// Nomad's changelog does not say which of Enterprise's older lines got that change.
	case hasTLS == Unknown, interpolated == Unknown, strings.HasSuffix(release, "+ent") && AtLeast(release, "1.7.0"):
		return boltstate.AnyForm
	case interpolated == Yes:
		return boltstate.FormInterpolated
	}
	return boltstate.FormLiteral
}

// PanicsAgent reports whether one of its records makes the release that ran last panic at every start.
// If that release is unknown, a record that panics any release counts.
func (a *Alloc) PanicsAgent() bool {
	return slices.ContainsFunc(a.BadRecords, func(b boltstate.BadRecord) bool {
		return b.Effect == boltstate.EffectPanic && (b.Problem != boltstate.ProblemNoJob || SurvivesNoJob.In(a.node.ClientVersion()) != Yes)
	})
}

// stubLifetime allows for the agent storing every allocation again each minute.
const stubLifetime = 90 * time.Second

// justReconnected reports whether its record is the one with no job that a running agent stores at a reconnect, and soon replaces.
func (a *Alloc) justReconnected() bool {
	return a.Local != nil && a.Local.ReconnectStub && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool {
		return slices.ContainsFunc(t.Events, func(e boltstate.Event) bool {
			return e.Type == "Reconnected" && a.node.Now.Sub(e.Time).Abs() < stubLifetime
		})
	})
}
