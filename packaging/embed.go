// Package packaging holds the files that the packages install. The program embeds those that it also needs.
package packaging

import _ "embed"

// FleetJob is the HCL of the job that scans every client.
//
//go:embed scan-fleet.nomad.hcl
var FleetJob string

// DropIn adds the hooks of /usr/bin/statedoctor to the agent's unit.
//
//go:embed statedoctor.conf
var DropIn string
