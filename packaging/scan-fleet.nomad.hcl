# Scans every client once, beside its running agent, and changes nothing. Each
# node's report is its task's standard output, for `statedoctor report` to merge.

variable "datacenters" {
  description = "Before Nomad 1.5, list them by name."
  type        = list(string)
  default     = ["*"]
}

variable "config" {
  description = "The agent's config, on each client."
  type        = string
  default     = "/etc/nomad.d"
}

# A token in the job or the task's environment would be stored in state.db and
# shown to whoever can read the job, so only the path of one is passed.
variable "token_file" {
  description = "The ACL token, on each client. It is used if it exists."
  type        = string
  default     = "/etc/statedoctor/token"
}

job "statedoctor-scan" {
  type        = "sysbatch"
  datacenters = var.datacenters

  # Nomad would not run an unchanged job a second time.
  meta {
    run = uuidv4()
  }

  group "scan" {
    restart {
      attempts = 0
      mode     = "fail"
    }

    task "scan" {
      # The scan needs root, and the host's own processes, mounts and firewall.
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          if [ -e "$0" ]; then set -- "$@" --token-file "$0"; fi
          statedoctor scan --live --format json "$@"
          status=$?
          # Findings (1) and missing evidence (4) are results, not failures.
          case $status in 1 | 4) exit 0 ;; *) exit $status ;; esac
          SCRIPT
        , var.token_file, "--config", var.config]
      }

      resources {
        cpu    = 50
        memory = 256
      }

      # The whole report must fit in one file.
      logs {
        max_files     = 1
        max_file_size = 64
      }
    }
  }
}
