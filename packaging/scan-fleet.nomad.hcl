# Scans every client once, beside its running agent, and changes nothing. Each
# node's report is its task's standard output, for `statedoctor report` to merge.
#
# `statedoctor fleet` has this same job built in. It runs the job in every node
# pool, collects the reports and removes the job again.

variable "datacenters" {
  description = "Before Nomad 1.5, list them by name."
  type        = list(string)
  default     = ["*"]
}

variable "config" {
  description = "The agent's config, on each client. By default, statedoctor finds it."
  type        = string
  default     = ""
}

# A token in the job or the task's environment would be stored in state.db and
# shown to whoever can read the job, so only the path of one is passed.
variable "token_file" {
  description = "An optional ACL token, on each client. It is used if it exists."
  type        = string
  default     = "/etc/statedoctor/token"
}

job "statedoctor-scan" {
  type        = "sysbatch"
  datacenters = var.datacenters

  # The lowest priority, so that a scan never preempts another job.
  priority = 1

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

      env {
        SCAN_CONFIG     = var.config
        SCAN_TOKEN_FILE = var.token_file

        # How long the task stays after it has printed its report. A client that is
        # over gc_max_allocs or short of disk deletes a finished task's logs at once.
        SCAN_STAY_SECONDS = "0"
      }

      # The words after the script are its $0 and then statedoctor's arguments.
      # Without --own-services, every client's scan would read the whole catalog at once.
      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          if [ -n "$SCAN_CONFIG" ]; then set -- "$@" --config "$SCAN_CONFIG"; fi
          if [ -e "$SCAN_TOKEN_FILE" ]; then set -- "$@" --token-file "$SCAN_TOKEN_FILE"; fi
          if [ "$1" = scan ]; then set -- "$@" --own-services; fi
          statedoctor "$@" --format json
          status=$?
          # Findings (1) and missing evidence (4) are results, not failures. Exit
          # code 3 comes with a report too, which says why the scan could not run.
          case $status in 0 | 1 | 3 | 4) [ "$SCAN_STAY_SECONDS" = 0 ] || exec sleep "$SCAN_STAY_SECONDS" ;; esac
          case $status in 1 | 4) exit 0 ;; *) exit $status ;; esac
          SCRIPT
        , "sh", "scan", "--live"]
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
