# The least that statedoctor needs for every repair, and for poststart.
#
#   nomad acl policy apply statedoctor-repair policy-repair.hcl
#
# submit-job also lets the token run any job. Repairs that change only this
# node work with policy-scan.hcl.

node {
  policy = "read"
}

# submit-job deletes a dead allocation's service and has a job evaluated.
namespace "*" {
  capabilities = ["read-job", "list-jobs", "submit-job"]
}
