# For the operator who runs `statedoctor fleet`. Every release of Nomad takes it.
#
#   nomad acl policy apply statedoctor-fleet policy-fleet.hcl
#
# submit-job can run any job, and so any command as root on a client that has
# raw_exec. Give this token to administrators only, and do not put it on clients.

# Lists the nodes, to tell which did not answer and why.
node {
  policy = "read"
}

# The namespace in which the job runs. Change it if you use `fleet --namespace`.
namespace "default" {
  capabilities = ["submit-job", "read-job", "read-logs"]
}
