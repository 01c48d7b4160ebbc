# Made from alerts.yaml by "make manifests". Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kubelet-cpu-agent
spec:
  groups:
  - name: kubelet-cpu-agent
    rules:
    - alert: KubeletCPUAgentRollbackFailed
      expr: max by (node, code) (kubelet_cpu_agent_findings{code="rollback-failed"}) > 0
      labels: {severity: critical}
      annotations:
        summary: Kubelet on {{ $labels.node }} is not healthy, even after a rollback.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentrollbackfailed

    # A restart by someone else takes less time than that.
    - alert: KubeletCPUAgentKubeletDown
      expr: max by (node) (kubelet_cpu_agent_state{state="KubeletDown"}) == 1
      for: 3m
      labels: {severity: critical, code: kubelet-down}
      annotations:
        summary: Kubelet on {{ $labels.node }} does not run, or keeps crashing.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentkubeletdown

    # With the default verifyTimeout, a change and its rollback are over in 10 minutes.
    - alert: KubeletCPUAgentApplyingStuck
      expr: |
        max by (node) (kubelet_cpu_agent_state{state="Applying"}) == 1
        unless on (node) kubelet_cpu_agent_nova_handover == 1
      for: 20m
      labels: {severity: warning}
      annotations:
        summary: The agent on {{ $labels.node }} has been in the middle of a change for 20 minutes.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentapplyingstuck

    - alert: KubeletCPUAgentRolledBack
      expr: |
        max by (node, code) (kubelet_cpu_agent_findings{code=~"rolled-back|rollback-waits|rollback-failed|nova-rolled-back|nova-rollback-failed|mask-rolled-back"}) > 0
        and on (node) kubelet_cpu_agent_state{state="RolledBack"} == 1
      labels: {severity: warning}
      annotations:
        summary: A change of the pools failed on {{ $labels.node }}, and was rolled back.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentrolledback

    # One alert for the fleet, and not one for each node that waits.
    - alert: KubeletCPUAgentRolloutHalted
      expr: count by (code) (kubelet_cpu_agent_findings{code="rollout-halted"}) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: "The rollout has halted. Nodes that wait: {{ $value }}."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentrollouthalted

    - alert: KubeletCPUAgentCanaryFailed
      expr: count by (code) (kubelet_cpu_agent_findings{code="canary-failed"}) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: "A new config has stopped at its canary. Nodes that wait: {{ $value }}."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentcanaryfailed

    - alert: KubeletCPUAgentBlocked
      expr: |
        max by (node, code) (kubelet_cpu_agent_findings{severity="error"}) > 0
        and on (node) kubelet_cpu_agent_state{state="Blocked"} == 1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The agent on {{ $labels.node }} refuses its plan, for {{ $labels.code }}.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentblocked

    # A restart of nova-compute that is due has the alert NovaCPUSetsNotInEffect.
    - alert: KubeletCPUAgentUnprotected
      expr: |
        max by (node, code) (
          kubelet_cpu_agent_findings{severity="warning", code=~"cpus-promised-twice|memory-promised-twice|pods-hold-nova-pages|fence-missing|fence-open|fence-pending|guest-floating|guests-unprotected|restart-stalls-guests|switch-silent|mask-contested"}
        ) > 0
        unless on (node) kubelet_cpu_agent_state{state=~"Observing|Applying"} == 1
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: The agent cannot keep pods, guests and the switch apart on {{ $labels.node }}, for {{ $labels.code }}.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentunprotected

    # The wait spans two audits. Without their fence, pods are expected on every CPU:
    # either the site has chosen that, or KubeletCPUAgentUnprotected fires.
    - alert: KubeletCPUAgentIsolationBreached
      expr: |
        max by (node, kind) (
          kubelet_cpu_agent_audit_breaches{kind!="pod-reaches-pool"}
          or kubelet_cpu_agent_audit_breaches{kind="pod-reaches-pool"} and on (node) kubelet_cpu_agent_fence{fence="pods"} == 1
        ) > 0
        and on (node) kubelet_cpu_agent_state{state="Applied"} == 1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.node }} is Applied, and its audit finds a breach: {{ $labels.kind }}."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentisolationbreached

    # A large fleet takes hours, so waiting for a slot is fine while others get theirs.
    # A soak may take a day. A longer wait suggests that the canary has another config.
    - alert: KubeletCPUAgentRestartPending
      expr: |
        max by (node) (kubelet_cpu_agent_restart_pending) == 1
        and on (node) kubelet_cpu_agent_state{state="Pending"} == 1
        unless on (node) kubelet_cpu_agent_findings{code=~"rollout-halted|canary-failed"}
        unless on (node) (
          kubelet_cpu_agent_findings{code="waiting-for-canary"}
          unless on (node) kubelet_cpu_agent_findings{code="waiting-for-canary"} offset 1d
        )
        unless on (node) (
          kubelet_cpu_agent_findings{code="waiting-for-slot"}
          and on () sum(increase(kubelet_cpu_agent_kubelet_restarts_total{result="success"}[30m])) > 0
        )
      for: 1h
      labels: {severity: warning}
      annotations:
        summary: Kubelet on {{ $labels.node }} has needed a restart for an hour.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentrestartpending

    - alert: KubeletCPUAgentAllocatableDiffers
      expr: |
        max by (node) (kubelet_cpu_agent_allocatable_cpus)
          - max by (node) (kubelet_cpu_agent_reservation_cpus{term="default_pool"}) != 0
        unless on (node) kubelet_cpu_agent_state{state="Observing"} == 1
        unless on (node) kubelet_cpu_agent_findings{code=~"waiting-for-slot|rollout-halted|waiting-for-canary|canary-failed"}
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: Allocatable CPU on {{ $labels.node }} differs from the default pool by {{ printf "%+.4g" $value }}.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentallocatablediffers

    # The state stays Applied, so nothing else shows that an edit had no effect.
    - alert: KubeletCPUAgentSettingsInvalid
      expr: count by (code) (kubelet_cpu_agent_findings{code="settings-invalid"}) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: "The agent's config cannot be read. Nodes that have it: {{ $value }}."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentsettingsinvalid

    # A PodMonitor has no target where there is no pod. The second term finds such
    # a Node if kube-state-metrics runs, and the third a job without any target.
    - alert: KubeletCPUAgentAbsent
      expr: |
        max by (node) (up{job="kubelet-cpu-agent"}) == 0
        or (
          max by (node) (max_over_time(up{job="kubelet-cpu-agent"}[1d]))
          and on (node) kube_node_info
          unless on (node) up{job="kubelet-cpu-agent"}
        )
        or absent(up{job="kubelet-cpu-agent"})
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: No agent answers on {{ or $labels.node "any node" }}.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentabsent

    # Silent in a cluster that has had no controller for a day.
    - alert: NovaWorkloadControllerAbsent
      expr: |
        count(max_over_time(up{job="nova-workload-controller"}[1d]))
        unless count(up{job="nova-workload-controller"} == 1)
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: No replica of the Nova workload controller answers.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novaworkloadcontrollerabsent

    # The next three look back 5 minutes, so that a change of leader does not restart their wait.
    # The agent's series cover a nova-compute on the host, of which the controller knows nothing.
    - alert: NovaCPUSetsNotInEffect
      expr: |
        max by (policy_namespace, compute_node, state) (max_over_time(kubelet_cpu_agent_controller_cpu_sets_not_in_effect[5m])) == 1
        or on (compute_node) max by (compute_node, state) (
          label_replace(
            label_replace(kubelet_cpu_agent_nova_handover{step="AwaitingRestart"}, "compute_node", "$1", "node", "(.*)"),
            "state", "NeedsRestart", "", ""
          )
        ) == 1
      for: 20m
      labels: {severity: warning}
      annotations:
        summary: "nova-compute on {{ $labels.compute_node }} lacks its Node's CPU sets or memory settings: {{ $labels.state }}."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novacpusetsnotineffect

    # Outside its turn a node waits for a person, and its compute service is enabled.
    - alert: NovaHandoverStuck
      expr: |
        max by (compute_node) (
          max_over_time(kubelet_cpu_agent_controller_handover{step!~"AwaitingRestart|AwaitingGuests"}[5m])
          or label_replace(
            max_over_time(kubelet_cpu_agent_nova_handover{step!~"AwaitingRestart|AwaitingGuests"}[5m]),
            "compute_node", "$1", "node", "(.*)"
          )
        ) == 1
      for: 35m
      labels: {severity: warning}
      annotations:
        summary: The handover of Nova's CPUs on {{ $labels.compute_node }} has not ended in half an hour.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novahandoverstuck

    - alert: NovaServiceLeftDisabled
      expr: max by (policy_namespace) (max_over_time(kubelet_cpu_agent_controller_service_left_disabled[5m])) == 1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The controller cannot enable a compute service that it disabled for the namespace {{ $labels.policy_namespace }}.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novaserviceleftdisabled

    # Only a bound guest is at risk: everything else takes memory from another node.
    - alert: NovaNUMAHeadroomLow
      expr: |
        min by (node, numa_node) (kubelet_cpu_agent_numa_headroom_bytes / kubelet_cpu_agent_numa_ordinary_bytes) < 0.02
        and on (node, numa_node) kubelet_cpu_agent_numa_bound_guests > 0
      for: 1m
      labels: {severity: warning}
      annotations:
        summary: NUMA node {{ $labels.numa_node }} of {{ $labels.node }} is running out of the memory that its guests were promised.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novanumaheadroomlow

    - alert: NovaGuestKilled
      expr: max by (node) (increase(kubelet_cpu_agent_guest_oom_kills_total[1h])) > 0
      labels: {severity: critical}
      annotations:
        summary: The kernel has killed a guest on {{ $labels.node }} for lack of memory.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novaguestkilled

    - alert: KubeletCPUAgentHostOutgrowsShare
      expr: |
        max by (node) (kubelet_cpu_agent_host_memory_used_bytes)
        > 0.95 * max by (node) (kubelet_cpu_agent_memory_bytes{share="platform"})
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The host's own processes on {{ $labels.node }} use their whole share of memory.
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagenthostoutgrowsshare
