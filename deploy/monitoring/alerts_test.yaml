# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
- name: a rollback is told at once, and pages only if it failed
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_state{node="a", state="RolledBack"}', values: 0 1x5}
  - {series: 'kubelet_cpu_agent_state{node="b", state="RolledBack"}', values: 0 0 1x4}
  - {series: 'kubelet_cpu_agent_findings{node="a", code="rolled-back"}', values: _ 1x5}
  - {series: 'kubelet_cpu_agent_findings{node="b", code="rollback-failed"}', values: _ _ 1x4}
  alert_rule_test:
  - alertname: KubeletCPUAgentRolledBack
    eval_time: 0m
    exp_alerts: []
  - alertname: KubeletCPUAgentRolledBack
    eval_time: 1m
    exp_alerts:
    - exp_labels: {node: a, severity: warning, code: rolled-back}
      exp_annotations:
        summary: "A change of the pools failed on a, and was rolled back."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentrolledback
  - alertname: KubeletCPUAgentRollbackFailed
    eval_time: 1m
    exp_alerts: []
  - alertname: KubeletCPUAgentRollbackFailed
    eval_time: 2m
    exp_alerts:
    - exp_labels: {node: b, severity: critical, code: rollback-failed}
      exp_annotations:
        summary: "Kubelet on b is not healthy, even after a rollback."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentrollbackfailed

- name: a kubelet that stays down pages, and one that someone restarts does not
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_state{node="a", state="KubeletDown"}', values: 1x5 0x5}
  - {series: 'kubelet_cpu_agent_state{node="restarted", state="KubeletDown"}', values: 0 0 0 1 1 0x5}
  alert_rule_test:
  - alertname: KubeletCPUAgentKubeletDown
    eval_time: 4m
    exp_alerts:
    - exp_labels: {node: a, severity: critical, code: kubelet-down}
      exp_annotations:
        summary: "Kubelet on a does not run, or keeps crashing."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentkubeletdown
  - alertname: KubeletCPUAgentKubeletDown
    eval_time: 7m
    exp_alerts: []

- name: a change that never ends, beside one that does and a handover, which has its own alert
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_state{node="a", state="Applying"}', values: 1x30}
  - {series: 'kubelet_cpu_agent_nova_handover{node="a", step="VerifyingNova"}', values: 0x30}
  - {series: 'kubelet_cpu_agent_state{node="ends", state="Applying"}', values: 1x10 0x20}
  - {series: 'kubelet_cpu_agent_state{node="nova", state="Applying"}', values: 1x30}
  - {series: 'kubelet_cpu_agent_nova_handover{node="nova", step="VerifyingNova"}', values: 1x30}
  alert_rule_test:
  - alertname: KubeletCPUAgentApplyingStuck
    eval_time: 19m
    exp_alerts: []
  - alertname: KubeletCPUAgentApplyingStuck
    eval_time: 21m
    exp_alerts:
    - exp_labels: {node: a, severity: warning}
      exp_annotations:
        summary: "The agent on a has been in the middle of a change for 20 minutes."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentapplyingstuck

- name: a long soak is silent, and a canary that fails is one alert
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_state{node="a", state="Pending"}', values: 1x240}
  - {series: 'kubelet_cpu_agent_restart_pending{node="a"}', values: 1x240}
  - {series: 'kubelet_cpu_agent_allocatable_cpus{node="a"}', values: 16x240}
  - {series: 'kubelet_cpu_agent_reservation_cpus{node="a", term="default_pool"}', values: 6x240}
  - {series: 'kubelet_cpu_agent_findings{node="a", code="waiting-for-canary"}', values: 1x119 stale}
  - {series: 'kubelet_cpu_agent_findings{node="a", code="canary-failed"}', values: _x120 1x120}
  - {series: 'kubelet_cpu_agent_findings{node="b", code="canary-failed"}', values: _x120 1x120}
  alert_rule_test:
  - {alertname: KubeletCPUAgentRestartPending, eval_time: 119m, exp_alerts: []}
  - {alertname: KubeletCPUAgentAllocatableDiffers, eval_time: 119m, exp_alerts: []}
  - {alertname: KubeletCPUAgentCanaryFailed, eval_time: 124m, exp_alerts: []}
  - {alertname: KubeletCPUAgentRestartPending, eval_time: 239m, exp_alerts: []}
  - {alertname: KubeletCPUAgentAllocatableDiffers, eval_time: 239m, exp_alerts: []}
  - alertname: KubeletCPUAgentCanaryFailed
    eval_time: 126m
    exp_alerts:
    - exp_labels: {severity: warning, code: canary-failed}
      exp_annotations:
        summary: "A new config has stopped at its canary. Nodes that wait: 2."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentcanaryfailed

- name: a wait for a canary that outlasts a day
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_state{node="a", state="Pending"}', values: 1x1510}
  - {series: 'kubelet_cpu_agent_restart_pending{node="a"}', values: 1x1510}
  - {series: 'kubelet_cpu_agent_findings{node="a", code="waiting-for-canary"}', values: 1x1510}
  alert_rule_test:
  - {alertname: KubeletCPUAgentRestartPending, eval_time: 24h, exp_alerts: []}
  - alertname: KubeletCPUAgentRestartPending
    eval_time: 25h1m
    exp_alerts:
    - exp_labels: {node: a, severity: warning}
      exp_annotations:
        summary: "Kubelet on a has needed a restart for an hour."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentrestartpending

- name: only a block that lasts
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_state{node="a", state="Blocked"}', values: 1x20}
  - {series: 'kubelet_cpu_agent_state{node="brief", state="Blocked"}', values: 1x9 0x10}
  - {series: 'kubelet_cpu_agent_findings{node="a", code="pods-do-not-fit", severity="error"}', values: 1x20}
  - {series: 'kubelet_cpu_agent_findings{node="a", code="split-core", severity="warning"}', values: 1x20}
  - {series: 'kubelet_cpu_agent_findings{node="brief", code="pods-do-not-fit", severity="error"}', values: 1x9}
  alert_rule_test:
  - alertname: KubeletCPUAgentBlocked
    eval_time: 14m
    exp_alerts: []
  - alertname: KubeletCPUAgentBlocked
    eval_time: 16m
    exp_alerts:
    - exp_labels: {node: a, severity: warning, code: pods-do-not-fit}
      exp_annotations:
        summary: "The agent on a refuses its plan, for pods-do-not-fit."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentblocked

- name: a node without its fence, beside one that only observes
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_state{node="a", state="Observing"}', values: 0x40}
  - {series: 'kubelet_cpu_agent_findings{node="a", code="fence-missing", severity="warning"}', values: 1x40}
  - {series: 'kubelet_cpu_agent_state{node="observer", state="Observing"}', values: 1x40}
  - {series: 'kubelet_cpu_agent_findings{node="observer", code="fence-missing", severity="warning"}', values: 1x40}
  alert_rule_test:
  - {alertname: KubeletCPUAgentUnprotected, eval_time: 29m, exp_alerts: []}
  - alertname: KubeletCPUAgentUnprotected
    eval_time: 31m
    exp_alerts:
    - exp_labels: {node: a, severity: warning, code: fence-missing}
      exp_annotations:
        summary: "The agent cannot keep pods, guests and the switch apart on a, for fence-missing."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentunprotected

- name: a breach that two audits find, but not a brief one, an observer's, or pods that the site has left unfenced
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_state{node="a", state="Applied"}', values: 1x30}
  - {series: 'kubelet_cpu_agent_fence{node="a", fence="pods"}', values: 1x30}
  - {series: 'kubelet_cpu_agent_audit_breaches{node="a", kind="pod-reaches-pool"}', values: 2x30}
  - {series: 'kubelet_cpu_agent_audit_breaches{node="a", kind="irq-reaches-pool"}', values: 1x9 0x20}
  - {series: 'kubelet_cpu_agent_state{node="unfenced", state="Applied"}', values: 1x30}
  - {series: 'kubelet_cpu_agent_fence{node="unfenced", fence="pods"}', values: 0x30}
  - {series: 'kubelet_cpu_agent_audit_breaches{node="unfenced", kind="pod-reaches-pool"}', values: 9x30}
  - {series: 'kubelet_cpu_agent_audit_breaches{node="unfenced", kind="guest-outside-pool"}', values: 1x30}
  - {series: 'kubelet_cpu_agent_state{node="observer", state="Applied"}', values: 0x30}
  - {series: 'kubelet_cpu_agent_audit_breaches{node="observer", kind="guest-outside-pool"}', values: 1x30}
  alert_rule_test:
  - {alertname: KubeletCPUAgentIsolationBreached, eval_time: 14m, exp_alerts: []}
  - alertname: KubeletCPUAgentIsolationBreached
    eval_time: 16m
    exp_alerts:
    - exp_labels: {node: a, severity: warning, kind: pod-reaches-pool}
      exp_annotations:
        summary: "a is Applied, and its audit finds a breach: pod-reaches-pool."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentisolationbreached
    - exp_labels: {node: unfenced, severity: warning, kind: guest-outside-pool}
      exp_annotations:
        summary: "unfenced is Applied, and its audit finds a breach: guest-outside-pool."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentisolationbreached

- name: a restart that nobody makes, beside a node that observes and one that is done
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_state{node="a", state="Pending"}', values: 1x240}
  - {series: 'kubelet_cpu_agent_restart_pending{node="a"}', values: 1x240}
  - {series: 'kubelet_cpu_agent_allocatable_cpus{node="a"}', values: 16x240}
  - {series: 'kubelet_cpu_agent_reservation_cpus{node="a", term="default_pool"}', values: 6x240}
  - {series: 'kubelet_cpu_agent_state{node="a", state="Observing"}', values: 0x240}
  - {series: 'kubelet_cpu_agent_state{node="observes", state="Observing"}', values: 1x240}
  - {series: 'kubelet_cpu_agent_restart_pending{node="observes"}', values: 1x240}
  - {series: 'kubelet_cpu_agent_allocatable_cpus{node="observes"}', values: 16x240}
  - {series: 'kubelet_cpu_agent_reservation_cpus{node="observes", term="default_pool"}', values: 6x240}
  - {series: 'kubelet_cpu_agent_state{node="done", state="Applied"}', values: 1x240}
  - {series: 'kubelet_cpu_agent_restart_pending{node="done"}', values: 0x240}
  - {series: 'kubelet_cpu_agent_allocatable_cpus{node="done"}', values: 6x240}
  - {series: 'kubelet_cpu_agent_reservation_cpus{node="done", term="default_pool"}', values: 6x240}
  alert_rule_test:
  - alertname: KubeletCPUAgentRestartPending
    eval_time: 59m
    exp_alerts: []
  - alertname: KubeletCPUAgentRestartPending
    eval_time: 61m
    exp_alerts:
    - exp_labels: {node: a, severity: warning}
      exp_annotations:
        summary: "Kubelet on a has needed a restart for an hour."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentrestartpending
  - alertname: KubeletCPUAgentAllocatableDiffers
    eval_time: 29m
    exp_alerts: []
  - alertname: KubeletCPUAgentAllocatableDiffers
    eval_time: 31m
    exp_alerts:
    - exp_labels: {node: a, severity: warning}
      exp_annotations:
        summary: "Allocatable CPU on a differs from the default pool by +10."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentallocatablediffers

- name: a long rollout is silent until it stops moving
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_state{node="a", state="Pending"}', values: 1x240}
  - {series: 'kubelet_cpu_agent_restart_pending{node="a"}', values: 1x240}
  - {series: 'kubelet_cpu_agent_allocatable_cpus{node="a"}', values: 16x240}
  - {series: 'kubelet_cpu_agent_reservation_cpus{node="a", term="default_pool"}', values: 6x240}
  - {series: 'kubelet_cpu_agent_findings{node="a", code="waiting-for-slot"}', values: 1x240}
  - {series: 'kubelet_cpu_agent_kubelet_restarts_total{node="others", result="success"}', values: 0+1x120 120x120}
  alert_rule_test:
  - alertname: KubeletCPUAgentRestartPending
    eval_time: 2h
    exp_alerts: []
  - alertname: KubeletCPUAgentAllocatableDiffers
    eval_time: 2h
    exp_alerts: []
  - alertname: KubeletCPUAgentRestartPending
    eval_time: 4h
    exp_alerts:
    - exp_labels: {node: a, severity: warning}
      exp_annotations:
        summary: "Kubelet on a has needed a restart for an hour."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentrestartpending

- name: a halt is one alert
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_state{node="a", state="Pending"}', values: 1x240}
  - {series: 'kubelet_cpu_agent_restart_pending{node="a"}', values: 1x240}
  - {series: 'kubelet_cpu_agent_allocatable_cpus{node="a"}', values: 16x240}
  - {series: 'kubelet_cpu_agent_reservation_cpus{node="a", term="default_pool"}', values: 6x240}
  - {series: 'kubelet_cpu_agent_findings{node="a", code="rollout-halted"}', values: 1x240}
  - {series: 'kubelet_cpu_agent_findings{node="b", code="rollout-halted"}', values: 1x240}
  alert_rule_test:
  - alertname: KubeletCPUAgentRolloutHalted
    eval_time: 4m
    exp_alerts: []
  - alertname: KubeletCPUAgentRolloutHalted
    eval_time: 2h
    exp_alerts:
    - exp_labels: {severity: warning, code: rollout-halted}
      exp_annotations:
        summary: "The rollout has halted. Nodes that wait: 2."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentrollouthalted
  - alertname: KubeletCPUAgentRestartPending
    eval_time: 2h
    exp_alerts: []
  - alertname: KubeletCPUAgentAllocatableDiffers
    eval_time: 2h
    exp_alerts: []

- name: a bad config is one alert
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_findings{node="a", code="settings-invalid"}', values: 1x10}
  - {series: 'kubelet_cpu_agent_findings{node="b", code="settings-invalid"}', values: 1x10}
  alert_rule_test:
  - alertname: KubeletCPUAgentSettingsInvalid
    eval_time: 4m
    exp_alerts: []
  - alertname: KubeletCPUAgentSettingsInvalid
    eval_time: 6m
    exp_alerts:
    - exp_labels: {severity: warning, code: settings-invalid}
      exp_annotations:
        summary: "The agent's config cannot be read. Nodes that have it: 2."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentsettingsinvalid

- name: an agent that is down or gone, but not one whose Node is gone or never had one
  interval: 1m
  input_series:
  - {series: 'up{job="kubelet-cpu-agent", node="fine"}', values: 1x40}
  - {series: 'kube_node_info{node="fine"}', values: 1x40}
  - {series: 'up{job="kubelet-cpu-agent", node="down"}', values: 1x9 0x30}
  - {series: 'up{job="kubelet-cpu-agent", node="gone"}', values: 1x9 stale}
  - {series: 'kube_node_info{node="gone"}', values: 1x40}
  - {series: 'up{job="kubelet-cpu-agent", node="deleted"}', values: 1x9 stale}
  - {series: 'kube_node_info{node="deleted"}', values: 1x9 stale}
  - {series: 'kube_node_info{node="never"}', values: 1x40}
  alert_rule_test:
  - alertname: KubeletCPUAgentAbsent
    eval_time: 24m
    exp_alerts: []
  - alertname: KubeletCPUAgentAbsent
    eval_time: 26m
    exp_alerts:
    - exp_labels: {node: down, severity: warning}
      exp_annotations:
        summary: "No agent answers on down."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentabsent
    - exp_labels: {node: gone, severity: warning}
      exp_annotations:
        summary: "No agent answers on gone."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentabsent

- name: nothing is scraped
  interval: 1m
  input_series:
  - {series: 'up{job="other"}', values: 1x20}
  alert_rule_test:
  - alertname: KubeletCPUAgentAbsent
    eval_time: 16m
    exp_alerts:
    - exp_labels: {job: kubelet-cpu-agent, severity: warning}
      exp_annotations:
        summary: "No agent answers on any node."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagentabsent
  - alertname: NovaWorkloadControllerAbsent
    eval_time: 16m
    exp_alerts: []

- name: one replica of the controller is enough
  interval: 1m
  input_series:
  - {series: 'up{job="nova-workload-controller", pod="a"}', values: 0x40}
  - {series: 'up{job="nova-workload-controller", pod="b"}', values: 1x19 stale}
  alert_rule_test:
  - alertname: NovaWorkloadControllerAbsent
    eval_time: 29m
    exp_alerts: []
  - alertname: NovaWorkloadControllerAbsent
    eval_time: 31m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: "No replica of the Nova workload controller answers."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novaworkloadcontrollerabsent

- name: sets that stay out of effect across a change of leader, beside a restart that was made
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_controller_cpu_sets_not_in_effect{pod="x", policy_namespace="os", compute_node="a", state="NotWired"}', values: 1x9 stale}
  - {series: 'kubelet_cpu_agent_controller_cpu_sets_not_in_effect{pod="y", policy_namespace="os", compute_node="a", state="NotWired"}', values: _x12 1x20}
  - {series: 'kubelet_cpu_agent_controller_cpu_sets_not_in_effect{pod="x", policy_namespace="os", compute_node="b", state="NeedsRestart"}', values: 1x9 stale}
  alert_rule_test:
  - alertname: NovaCPUSetsNotInEffect
    eval_time: 19m
    exp_alerts: []
  - alertname: NovaCPUSetsNotInEffect
    eval_time: 21m
    exp_alerts:
    - exp_labels: {policy_namespace: os, compute_node: a, state: NotWired, severity: warning}
      exp_annotations:
        summary: "nova-compute on a lacks its Node's CPU sets or memory settings: NotWired."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novacpusetsnotineffect

- name: a handover that is stuck over two steps, beside one that ends and one that waits for a person
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_controller_handover{compute_node="a", step="DisablingService"}', values: 1x19 stale}
  - {series: 'kubelet_cpu_agent_controller_handover{compute_node="a", step="RestartingNova"}', values: _x20 1x20}
  - {series: 'kubelet_cpu_agent_controller_handover{compute_node="slow", step="DisablingService"}', values: 1x25 stale}
  - {series: 'kubelet_cpu_agent_controller_handover{compute_node="manual", step="AwaitingRestart"}', values: 1x40}
  alert_rule_test:
  - alertname: NovaHandoverStuck
    eval_time: 34m
    exp_alerts: []
  - alertname: NovaHandoverStuck
    eval_time: 36m
    exp_alerts:
    - exp_labels: {compute_node: a, severity: warning}
      exp_annotations:
        summary: "The handover of Nova's CPUs on a has not ended in half an hour."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novahandoverstuck

- name: a disable that cannot be lifted, beside a short outage
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_controller_service_left_disabled{policy_namespace="os"}', values: 1x20}
  - {series: 'kubelet_cpu_agent_controller_service_left_disabled{policy_namespace="brief"}', values: 1x5 0x15}
  alert_rule_test:
  - alertname: NovaServiceLeftDisabled
    eval_time: 14m
    exp_alerts: []
  - alertname: NovaServiceLeftDisabled
    eval_time: 16m
    exp_alerts:
    - exp_labels: {policy_namespace: os, severity: warning}
      exp_annotations:
        summary: "The controller cannot enable a compute service that it disabled for the namespace os."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novaserviceleftdisabled

- name: a unit that nobody restarts, a unit whose handover is stuck, and a pod that both programs report
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_nova_handover{node="waits", step="AwaitingRestart"}', values: 1x40}
  - {series: 'kubelet_cpu_agent_nova_handover{node="waits", step="VerifyingNova"}', values: 0x40}
  - {series: 'kubelet_cpu_agent_nova_handover{node="stuck", step="AwaitingRestart"}', values: 0x40}
  - {series: 'kubelet_cpu_agent_nova_handover{node="stuck", step="VerifyingNova"}', values: 1x40}
  - {series: 'kubelet_cpu_agent_nova_handover{node="pod", step="AwaitingRestart"}', values: 1x40}
  - {series: 'kubelet_cpu_agent_controller_cpu_sets_not_in_effect{policy_namespace="os", compute_node="pod", state="NeedsRestart"}', values: 1x40}
  alert_rule_test:
  - alertname: NovaCPUSetsNotInEffect
    eval_time: 21m
    exp_alerts:
    - exp_labels: {compute_node: waits, state: NeedsRestart, severity: warning}
      exp_annotations:
        summary: "nova-compute on waits lacks its Node's CPU sets or memory settings: NeedsRestart."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novacpusetsnotineffect
    - exp_labels: {policy_namespace: os, compute_node: pod, state: NeedsRestart, severity: warning}
      exp_annotations:
        summary: "nova-compute on pod lacks its Node's CPU sets or memory settings: NeedsRestart."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novacpusetsnotineffect
  - alertname: NovaHandoverStuck
    eval_time: 36m
    exp_alerts:
    - exp_labels: {compute_node: stuck, severity: warning}
      exp_annotations:
        summary: "The handover of Nova's CPUs on stuck has not ended in half an hour."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novahandoverstuck

- name: a NUMA node that fills under a bound guest, and one that fills without any
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_numa_ordinary_bytes{node="a", numa_node="0"}', values: 1000x9}
  - {series: 'kubelet_cpu_agent_numa_ordinary_bytes{node="a", numa_node="1"}', values: 1000x9}
  - {series: 'kubelet_cpu_agent_numa_headroom_bytes{node="a", numa_node="0"}', values: 1x9}
  - {series: 'kubelet_cpu_agent_numa_headroom_bytes{node="a", numa_node="1"}', values: 25x3 15x5}
  - {series: 'kubelet_cpu_agent_numa_bound_guests{node="a", numa_node="0"}', values: 0x9}
  - {series: 'kubelet_cpu_agent_numa_bound_guests{node="a", numa_node="1"}', values: 2x9}
  alert_rule_test:
  - alertname: NovaNUMAHeadroomLow
    eval_time: 3m
    exp_alerts: []
  - alertname: NovaNUMAHeadroomLow
    eval_time: 6m
    exp_alerts:
    - exp_labels: {node: a, numa_node: "1", severity: warning}
      exp_annotations:
        summary: "NUMA node 1 of a is running out of the memory that its guests were promised."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novanumaheadroomlow

- name: a guest that is killed, and one that was before the agent came
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_guest_oom_kills_total{node="now"}', values: 0x4 1x80}
  - {series: 'kubelet_cpu_agent_guest_oom_kills_total{node="once"}', values: 2x85}
  alert_rule_test:
  - alertname: NovaGuestKilled
    eval_time: 6m
    exp_alerts:
    - exp_labels: {node: now, severity: critical}
      exp_annotations:
        summary: "The kernel has killed a guest on now for lack of memory."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#novaguestkilled
  - alertname: NovaGuestKilled
    eval_time: 70m
    exp_alerts: []

- name: a host that outgrows its share, one that fits, and one without a split
  interval: 1m
  input_series:
  - {series: 'kubelet_cpu_agent_host_memory_used_bytes{node="large"}', values: 96x20}
  - {series: 'kubelet_cpu_agent_memory_bytes{node="large", share="platform"}', values: 100x20}
  - {series: 'kubelet_cpu_agent_memory_bytes{node="large", share="vm"}', values: 900x20}
  - {series: 'kubelet_cpu_agent_host_memory_used_bytes{node="fits"}', values: 94x20}
  - {series: 'kubelet_cpu_agent_memory_bytes{node="fits", share="platform"}', values: 100x20}
  - {series: 'kubelet_cpu_agent_host_memory_used_bytes{node="off"}', values: 500x20}
  alert_rule_test:
  - alertname: KubeletCPUAgentHostOutgrowsShare
    eval_time: 14m
    exp_alerts: []
  - alertname: KubeletCPUAgentHostOutgrowsShare
    eval_time: 16m
    exp_alerts:
    - exp_labels: {node: large, severity: warning}
      exp_annotations:
        summary: "The host's own processes on large use their whole share of memory."
        runbook_url: https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#kubeletcpuagenthostoutgrowsshare
