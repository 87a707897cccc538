# For every check and repair, and for poststart, on any release of Nomad.
#
#   nomad acl policy apply statedoctor-repair policy-repair.hcl
#
# submit-job also lets the token run any job. If every server runs Nomad 1.11.2
# or later, use policy-repair-narrow.hcl instead. Repairs that change only this
# node need neither.

node {
  policy = "read"
}

# "read" grants read-job and, from Nomad 1.10, host-volume-read. Older servers
# would refuse a policy that named host-volume-read.
# submit-job deletes a dead allocation's service and has a job evaluated.
namespace "*" {
  policy       = "read"
  capabilities = ["submit-job"]
}
