package node

import "strings"

// FleetJob is the ID of the packaged job that runs statedoctor on every client. `fleet` adds a suffix for each run.
const FleetJob = "statedoctor-scan"

// IsFleetScan reports whether the allocation is one of that job, and so only there to run statedoctor.
func (a *Alloc) IsFleetScan() bool {
	spec := a.Spec()
	return spec.Type == SysbatchJob && (spec.Job == FleetJob || strings.HasPrefix(spec.Job, FleetJob+"-"))
}
