package checks

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// An UnhealthyCheck is a health check that has yet to pass, or no longer does.
type UnhealthyCheck struct {
	Name string
	// Consul says that Consul runs it, and not Nomad.
	Consul bool
	// Since is zero for Consul's, which does not record it.
	Since time.Time
}

// UnhealthyChecks returns an allocation's health checks that do not pass now, however briefly. Those that the job ignores are left out.
func UnhealthyChecks(a *node.Alloc) (unhealthy []UnhealthyCheck) {
	lapsed, critical := consulFailures(a)
	for _, name := range slices.Concat(lapsed, critical) {
		unhealthy = append(unhealthy, UnhealthyCheck{Name: name, Consul: true})
	}
	for _, result := range currentResults(a) {
		if result.Status != "success" {
			unhealthy = append(unhealthy, UnhealthyCheck{Name: result.Check, Since: result.Timestamp})
		}
	}
	return unhealthy
}
