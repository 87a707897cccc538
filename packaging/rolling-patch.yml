# Reboots or upgrades Nomad clients one at a time, and stops at the first failure.
#
#   ansible-playbook -i INVENTORY rolling-patch.yml --check
#   ansible-playbook -i INVENTORY rolling-patch.yml
#   ansible-playbook -i INVENTORY rolling-patch.yml \
#     -e 'reboot=false upgrade_to=1.11.3 upgrade_command="apt-get install -y nomad=1.11.3-1"'
#
# Each client needs statedoctor and systemd. The nomad CLI runs on this machine, with this shell's
# NOMAD_ADDR, NOMAD_TOKEN (see policy-patch.hcl) and TLS variables, which Ansible never handles.
#
# Set these with -e or in the inventory. Times are in seconds.
#
#   reboot           true   With false, only the agent is restarted.
#   upgrade_command         A shell command to run as root first. It may restart the agent.
#   upgrade_to              The release of Nomad that must run afterwards. Without it, the same as before.
#   downtime                How long the agent will be away. Without it, the forecast decides.
#   always_drain     false  Also drain where the forecast says that tasks only restart, so that they leave the catalog first.
#   drain_timeout    1800   How long to wait for a drain. The play then stops, and the drain goes on.
#   drain_deadline          When a drain kills what is left, be it batch work or a job's last copy. Never, without it.
#   reboot_timeout   900    How long to wait for the machine.
#   wait_timeout     300    How long to wait for the node, and for its jobs, to be healthy.
#   ignore_jobs             IDs of jobs that may be short of healthy allocations, or down for a reboot, with commas between them.
#   ignore_warnings         IDs of the forecast's warnings to go on at, such as unknown-release, likewise.
#   resume                  The host to start at, after a failure or a Ctrl-C. If it was left drained, it is made eligible.
#
# A node that someone has drained or made ineligible is left alone, and named at the end.

- name: Patch Nomad clients
  hosts: all
  serial: 1 # So one failed host is a failed batch, which ends the run.
  become: true
  gather_facts: false
  ignore_unreachable: true # Or the rescue would not run. *reached follows each task on the node, and fails in its place.

  tasks:
    - name: Check the variables
      ansible.builtin.fail: { msg: "reboot and always_drain must be true or false, resume a host of this run, and each time a number of seconds above 0." }
      when: bad_variables

    - name: Pass over the hosts before the one to resume at
      ansible.builtin.meta: end_host
      when: inventory_hostname not in hosts_to_patch

    - name: Patch the node
      block:
        # Is it a node to patch, and is all well before the patch?

        - name: Forecast a restart of the agent
          ansible.builtin.command: { argv: "{{ restart_argv }}" }
          <<: &forecasting
            <<: &reading { check_mode: false, changed_when: false }
            register: on_node
            failed_when: on_node.rc not in [0, 1, 4] # These three come with a forecast.
            no_log: true # For its length, here and below: no answer holds a secret.
        - &reached
          name: Stop if the host is unreachable
          ansible.builtin.fail: { msg: "The host is unreachable: {{ on_node.msg }}" }
          when: on_node is unreachable
        - name: Note the forecast
          ansible.builtin.set_fact: { first: "{{ on_node.stdout | from_json }}" }

        - &ask_servers
          name: Ask the servers about the node
          <<: &asking
            ansible.builtin.command: { argv: "{{ get_each + node_paths }}" }
            <<: [*reading, &here { delegate_to: localhost, become: false, vars: { ansible_become: false } }]
            register: node_answers
            no_log: true
            delay: 3
          until: answered
          retries: 3
        - name: Note how the node was
          ansible.builtin.set_fact:
            left_alone: "{{ out_of_service }}"
            old_release: "{{ running_release }}"
            old_features: "{{ features }}"
        - name: Leave alone a node that someone has taken out of service
          ansible.builtin.meta: end_host
          when: left_alone

        - name: Refuse a server
          ansible.builtin.fail: { msg: "A Nomad server runs on it, and this playbook does not guard the quorum. Leave it out with --limit." }
          when: is_server
        - name: Refuse a token that does not see every allocation
          ansible.builtin.fail: { msg: "The servers do not list all that runs on it. Does NOMAD_TOKEN have policy-patch.hcl?" }
          when: first.forecast | default([]) | map(attribute='alloc_id') | difference(allocs | map(attribute='ID')) | length > 0
        - name: Refuse a node that was left drained
          ansible.builtin.fail: { msg: "An earlier run, or drain_on_shutdown, left it drained. Resume at it only if it is to take work again." }
          when: ineligible and resume | default('') != inventory_hostname

        - name: Check that the node works before the patch
          <<: &gate
            ansible.builtin.command: { argv: [statedoctor, status, --wait, --allow-ineligible, "--timeout={{ wait_seconds }}s"] }
            <<: *reading
            register: on_node
        - *reached
        - name: Pass over a node that already runs the release
          ansible.builtin.meta: end_host
          when: not rebooting and not ineligible and old_release == new_release

        - name: Check that the node's jobs have all their copies before the patch
          <<: &wait_for_jobs
            ansible.builtin.command: { argv: "{{ get_each + job_paths }}" }
            <<: [*reading, *here]
            register: job_answers
            no_log: true
            delay: 3
            until: short_jobs | length == 0
            retries: "{{ wait_seconds | int // 3 + 1 }}"
          when: not ineligible # A job that is tied to a drained node is short until the node is back.

        # The patch.

        - name: Drain the node if the forecast says so
          block: &drain_if_told
            - *ask_servers
            - &still_in_service
              name: Stop if someone has taken the node out of service meanwhile
              ansible.builtin.fail: { msg: "Someone has drained it or made it ineligible during this run." }
              when: out_of_service
            - name: Forecast the patch
              ansible.builtin.command: { argv: "{{ patch_argv }}" }
              <<: *forecasting
            - *reached
            - name: Note the forecast
              ansible.builtin.set_fact: { latest: "{{ on_node.stdout | from_json }}" }
            - name: Stop at a warning
              ansible.builtin.fail: { msg: "The forecast warns of {{ warned[0].id }}: {{ warned[0].text }}" }
              when: warned | length > 0
            - name: Stop if the forecast lacks evidence
              ansible.builtin.fail: { msg: "The forecast could not read: {{ unread | join(', ') }}. See why with statedoctor forecast." }
              when: unread | length > 0 and not drain_first
            - name: Stop if the reboot would take down every copy of a job
              ansible.builtin.fail: { msg: "Every copy of {{ only_here | join(', ') }} runs on it, and would be down at once. To move them first, add -e always_drain=true. To accept that, use ignore_jobs." }
              when: [rebooting, not drain_first, not latest.plan.drain_first, only_here | length > 0]
            - name: Say what the node needs
              ansible.builtin.debug: { msg: "{{ inventory_hostname }} needs {{ 'a' if drain_first else 'no' }} drain for {{ latest.basis.summary }}" }
            - name: End a check here
              ansible.builtin.meta: end_host
              when: ansible_check_mode
            # System jobs and CSI plugins go too, last. It detaches since the CLI's own wait exits 0 when it loses the servers.
            - name: Start the drain
              ansible.builtin.command: { argv: [nomad, node, drain, -enable, -yes, -detach, -m, "{{ drain_message }}", "{{ deadline_flag }}", "{{ node_id }}"] }
              <<: *here
              register: drain_start
              when: drain_first
            # A replacement is pending while it copies a migrating disk from this node's agent.
            - name: Wait until every task has stopped and its replacement has its data
              <<: *asking
              until: answered and not record.DrainStrategy and still_moving | length == 0
              retries: "{{ drain_timeout | default(1800) | int // 3 + 1 }}"
              when: drain_start is not skipped

        - name: Note that the patch begins
          ansible.builtin.set_fact: { progress: "The patch began, and did not finish.", drained: "{{ drain_start is not skipped }}" }
        - name: Upgrade
          ansible.builtin.shell: { cmd: "{{ upgrade_command }}" }
          register: on_node
          when: upgrading
        - *reached
        - name: Start or restart the agent, unless the upgrade did
          ansible.builtin.shell:
            cmd: >-
              if {{ 'false' if rebooting else 'test -d /proc/%d' % latest.node.agent.pid }}; then verb=restart; else verb=start; fi;
              systemctl $verb -- {{ latest.node.agent.unit | default('nomad.service') | quote }}
          register: on_node
          when: upgrading or not rebooting
        - *reached
        - name: Ask again, since new work may have come during the upgrade
          block: *drain_if_told
          when: upgrading and rebooting and not drained
        - name: Reboot
          ansible.builtin.reboot: { reboot_timeout: "{{ reboot_timeout | default(900) | int }}" }
          register: on_node
          when: rebooting
        - *reached
        - name: Note that the patch is made
          ansible.builtin.set_fact: { progress: "It has been {{ 'rebooted' if rebooting else 'restarted' }}.", patched: true }

        # A node that was drained takes work again only if it came back well.

        - name: Wait until the node works after the patch
          <<: *gate
        - *reached
        - &wait_for_features
          name: Wait until the node has all that it had before # On an empty node, no allocation misses it.
          <<: *asking
          until: answered and missing | length == 0
          retries: "{{ wait_seconds | int // 3 + 1 }}"
        - name: Stop if it runs the wrong release
          ansible.builtin.fail: { msg: "It runs Nomad {{ running_release }}, and not {{ new_release or old_release ~ ' as before (see upgrade_to)' }}." }
          when: running_release != (new_release or old_release)
        - *still_in_service
        - name: Make the node eligible
          ansible.builtin.command: { argv: [nomad, node, drain, -disable, -yes, "{{ node_id }}"] }
          <<: *here
          when: ineligible
        - name: Wait until the node's jobs have all their copies again
          <<: *wait_for_jobs
        - name: Wait until the node's new allocations work
          ansible.builtin.command: { argv: [statedoctor, status, --wait, "--timeout={{ wait_seconds }}s"] }
          <<: *reading
          register: on_node
          when: ineligible # As it was when the servers were last asked.
        - *reached
        - *wait_for_features

      rescue:
        - name: Note why
          ansible.builtin.set_fact: { failed_at: "{{ ansible_failed_task.name }}", why: "{{ reasons }}" }
        - name: Ask the servers how the node is left
          <<: *asking
          when: first is defined
        - name: Stop
          ansible.builtin.debug: { msg: "{{ last_words }}" }
          failed_when: true

  vars:
    # What the operator asked for.
    rebooting: "{{ reboot | default(true) | bool }}"
    upgrading: "{{ upgrade_command | default('') | string | length > 0 }}"
    new_release: "{{ upgrade_to | default('') | string | regex_replace('^v', '') }}"
    wait_seconds: "{{ wait_timeout | default(300) }}"
    ignored_jobs: "{{ ([ignore_jobs | default([])] | flatten | join(',')).split(',') | map('trim') | list }}"
    ignored_warnings: "{{ ([ignore_warnings | default([])] | flatten | join(',')).split(',') | map('trim') | list }}"
    deadline_flag: "{{ '-deadline=%ss' % drain_deadline if drain_deadline is defined else '-no-deadline' }}"
    hosts_to_patch: "{{ ansible_play_hosts_all[ansible_play_hosts_all.index(resume) if resume is defined else 0:] }}"
    bad_variables: >-
      {{ [reboot, always_drain] | select('defined') | map('string') | map('lower') | reject('in', ['true', 'false', 'yes', 'no']) | list != []
      or resume is defined and resume not in ansible_play_hosts_all
      or [downtime, drain_timeout, drain_deadline, reboot_timeout, wait_timeout] | select('defined') | map('string') | reject('match', '[1-9][0-9]*$') | list != [] }}

    # What statedoctor says. An upgrade may restart the agent before the reboot, so then both forecasts count.
    restart_argv: "{{ ['statedoctor', 'forecast', '--format=json'] + (['--to=' ~ new_release] if new_release else []) }}"
    patch_argv: "{{ restart_argv + (['--reboot'] if rebooting else []) + (['--downtime=%ss' % downtime] if downtime is defined else []) }}"
    drain_first: "{{ latest.plan.drain_first or upgrading and first.plan.drain_first or ineligible or always_drain | default(false) | bool }}"
    warned: "{{ latest.plan.warnings | rejectattr('id', 'in', ignored_warnings) | list }}"
    unread: "{{ latest.sources | selectattr('status', 'eq', 'unavailable') | map(attribute='name') | list }}"
    node_id: "{{ first.node.id }}"

    # What the servers say. get_each prints the answer to each path of the API on one line.
    get_each: [sh, -c, 'for path; do nomad operator api -X GET "$path" </dev/null 2>&1 | tr "\n" " "; echo " "; done', sh]
    node_paths:
      - /v1/node/{{ node_id | urlencode }}
      - /v1/allocations?namespace=*&task_states=false&filter={{ ('NodeID == "%s"' % node_id) | urlencode }}
      - /v1/agent/members
      - /v1/allocations?namespace=*&filter={{ 'ClientStatus == "pending"' | urlencode }}
    answered: "{{ node_answers.stdout_lines | default([]) | select('match', '[{[].*[]}] *$') | list | length == 4 }}"
    record: "{{ node_answers.stdout_lines[0] | from_json if answered else {} }}"
    allocs: "{{ node_answers.stdout_lines[1] | from_json if answered else [] }}"
    members: "{{ (node_answers.stdout_lines[2] | from_json).Members }}"
    running_release: "{{ record.Attributes['nomad.version'] }}"
    # A task's first event after Received follows the copy. What it waits for from then on may be a job that is tied to this node.
    copying: >-
      {%- set ids = [] -%}
      {%- for a in (node_answers.stdout_lines[3] | from_json if answered else [])
          if (a.TaskStates or {}).values() | map(attribute='Events') | select | flatten | rejectattr('Type', 'eq', 'Received') | list == [] -%}
      {%-   set _ = ids.append(a.ID) -%}
      {%- endfor -%}
      {{ ids }}
    still_moving: >-
      {{ (allocs | selectattr('ClientStatus', 'in', ['pending', 'running']) | list
      + allocs | selectattr('NextAllocation', 'defined') | selectattr('NextAllocation', 'in', copying) | list) | map(attribute='JobID') | unique | list }}
    features: >-
      {{ (record.get('Drivers') or {}) | dict2items | selectattr('value.Healthy') | map(attribute='key') | list
      + (record.get('HostVolumes') or {}) | list
      + record.get('Attributes', {}) | select('match', '(consul|vault)[.]version$|plugins[.]cni[.]') | list
      + allocs | selectattr('JobType', 'eq', 'system') | selectattr('ClientStatus', 'eq', 'running')
      | map(attribute='JobID') | reject('in', ignored_jobs) | map('regex_replace', '^', 'system job ') | list }}
    # System jobs, of which Consul or a Vault proxy may be one, come back only once the node is eligible.
    missing: "{{ old_features | difference(features) | reject('match', 'system job |(consul|vault)[.]' if ineligible else '$') | list }}"
    is_server: >-
      {{ record.Name in members | map(attribute='Name') | map('regex_replace', '[.][^.]*$', '')
      or record.HTTPAddr | regex_replace('[][]|:[0-9]+$', '') in members | map(attribute='Addr') }}
    ineligible: "{{ record.SchedulingEligibility != 'eligible' }}"
    # Nomad keeps the last drain's message for good, so only the events tell whether someone has made the node ineligible since.
    drain_message: statedoctor rolling patch
    out_of_service: >-
      {{ ineligible and not (record.LastDrain and record.LastDrain.Status != 'canceled'
      and (record.LastDrain.Meta or {}).get('message') in [drain_message, 'shutting down']
      and (record.Events | selectattr('Message', 'match', 'Node (drain|marked as)') | map(attribute='Subsystem') | list)[-1:] == ['Drain']) }}
    job_paths: >-
      {%- set paths = [] -%}
      {%- for a in allocs if a.JobType == 'service' and a.JobID not in ignored_jobs -%}
      {%-   set _ = paths.append('/v1/job/%s/scale?namespace=%s' % (a.JobID | urlencode | replace('/', '%2F'), a.Namespace | urlencode)) -%}
      {%- endfor -%}
      {{ paths | unique(case_sensitive=true) | list }}
    short_jobs: >-
      {%- set short = job_answers.stdout_lines | reject('match', '{.*} *$|job not found') | list -%}
      {%- for job in job_answers.stdout_lines | select('match', '{.*} *$') | map('from_json') if not job.JobStopped -%}
      {%-   for name, g in job.TaskGroups.items() if g.Running < g.Desired or g.Healthy < g.Desired -%}
      {%-     set _ = short.append('Job %s, group %s: %d wanted, %d running, %d healthy.' % (job.JobID, name, g.Desired, g.Running, g.Healthy)) -%}
      {%-   endfor -%}
      {%- endfor -%}
      {{ short }}
    # A job that asks for several copies is meant to outlive one node.
    only_here: >-
      {%- set ids = [] -%}
      {%- for job in job_answers.stdout_lines | select('match', '{.*} *$') | map('from_json') -%}
      {%-   set here = allocs | selectattr('JobID', 'eq', job.JobID) | selectattr('Namespace', 'eq', job.Namespace) | selectattr('ClientStatus', 'eq', 'running') | list -%}
      {%-   for name, g in job.TaskGroups.items() if g.Desired > 1 and here | selectattr('TaskGroup', 'eq', name) | list | length >= g.Desired -%}
      {%-     set _ = ids.append(job.JobID) -%}
      {%-   endfor -%}
      {%- endfor -%}
      {{ ids | unique(case_sensitive=true) | list }}

    # What the play says when it stops.
    failure: "{{ ansible_failed_result }}"
    reasons: >-
      {%- if 'rc' not in failure -%} {{ [failure.msg] }}
      {%- elif failure.stdout is match('{\\s*"schema"') -%} {{ [(failure.stdout | from_json).error] }}
      {%- elif 'attempts' not in failure -%} {{ (failure.stderr.splitlines()[-5:] + failure.stdout.splitlines()[-40:]) | select | list or [failure.msg] }}
      {%- elif job_answers is defined and job_answers is failed -%} {{ short_jobs + ['To go on without a job, name it in ignore_jobs.'] }}
      {%- elif answered and patched | default(false) -%} {{ ['It no longer has: ' ~ missing | join(', ')] }}
      {%- elif answered -%} {{ ['The drain is not over. These jobs have yet to move: ' ~ still_moving | join(', ')] }}
      {%- else -%} {{ ['The nomad CLI on this machine got:'] + node_answers.stdout_lines | reject('match', '[{[]') | map('trim') | unique | list }}
      {%- endif -%}
    next_hosts: "{{ hosts_to_patch[hosts_to_patch.index(inventory_hostname) + 1:] }}"
    last_words: >-
      {{ ['Stopped at %s, in the step: %s.' % (inventory_hostname, failed_at)] + why
      + [progress | default('It has not been upgraded, restarted or rebooted.')]
      + (['The servers have it as %s and %s%s.' % (record.Status, record.SchedulingEligibility, ', and it is still draining' if record.DrainStrategy else ''),
          ('To give it work as it is: nomad node drain -disable ' if ineligible else 'To keep new work from it: nomad node eligibility -disable ') ~ node_id | quote]
         if answered else ['The servers could not be asked about it.' if first is defined else 'This run has not drained it.'])
      + ['To see what is wrong, run on it: sudo statedoctor status; sudo statedoctor scan',
         'To try it again, add to this command: -e resume=' ~ inventory_hostname | quote]
      + (['%d later hosts are untouched. To go on without it: -e resume=%s' % (next_hosts | length, next_hosts[0] | quote)] if next_hosts else []) }}

- name: Name the nodes that were left alone
  hosts: all
  gather_facts: false
  tasks:
    - name: Name them
      ansible.builtin.debug: { msg: "Not patched, as someone had drained them or made them ineligible: {{ names | join(', ') }}" }
      vars: { names: "{{ ansible_play_hosts_all | map('extract', hostvars) | selectattr('left_alone', 'defined') | selectattr('left_alone') | map(attribute='inventory_hostname') | list }}" }
      run_once: true
      when: names | length > 0
