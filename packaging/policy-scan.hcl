# For the checks that read more than a node may ask about itself, such as a job's
# other allocations. The rest need no token. Every release of Nomad takes it.
#
#   nomad acl policy apply statedoctor-scan policy-scan.hcl

# Confirms that the cluster knows this node, and lists its allocations.
node {
  policy = "read"
}

# Every namespace: an allocation that the token cannot see is left unchecked.
# "read" grants read-job and, from Nomad 1.10, host-volume-read. Older servers
# would refuse a policy that named host-volume-read.
namespace "*" {
  policy = "read"
}
