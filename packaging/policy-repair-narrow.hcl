# For every check and repair, and for poststart, with no right to run, change or
# stop a job. Every server must run Nomad 1.11.2 or later: older ones refuse this
# policy, and need policy-repair.hcl.
#
#   nomad acl policy apply statedoctor-repair policy-repair-narrow.hcl

node {
  policy = "read"
}

namespace "*" {
  capabilities = ["read-job", "host-volume-read", "evaluate-job", "delete-service-registration"]
}
