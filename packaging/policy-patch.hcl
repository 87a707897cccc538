# For the operator who runs rolling-patch.yml.
#
#   nomad acl policy apply statedoctor-patch policy-patch.hcl
#
# It can drain or purge any node, so do not put this token on clients.

node {
  policy = "write"
}

# Shows when a node's allocations have stopped, and when their replacements are healthy.
namespace "*" {
  capabilities = ["read-job"]
}
