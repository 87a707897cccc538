# The least that statedoctor needs to scan a node.
#
#   nomad acl policy apply statedoctor-scan policy-scan.hcl

# Confirms that the cluster knows this node, and lists its allocations.
node {
  policy = "read"
}

# Every namespace: an allocation that the token cannot see is left unchecked.
namespace "*" {
  capabilities = ["read-job", "list-jobs"]
}
