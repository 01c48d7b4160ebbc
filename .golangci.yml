version: "2"

run:
  build-tags: [integration, e2e, lab, mutations]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        everything:
          list-mode: lax
          deny:
            - pkg: k8s.io/kubernetes
              desc: it is not meant to be imported, and needs replace directives
        public-packages:
          list-mode: lax
          files: ["${config-path}/pkg/**"]
          deny:
            - pkg: github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal
              desc: pkg/ is public and stands alone
            - pkg: k8s.io/client-go
              desc: pkg/ does not talk to a cluster
        controller:
          list-mode: lax
          files:
            - "${config-path}/cmd/nova-workload-controller/**"
            - "${config-path}/internal/controller/**"
            - "${config-path}/internal/nodeapi/**"
          allow:
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller
          deny:
            - pkg: github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal
              desc: the controller shares only internal/nodeapi and pkg/ with the agent
        agent:
          list-mode: lax
          files:
            - "${config-path}/cmd/kubelet-cpu-agent/**"
            - "${config-path}/internal/**"
            - "!${config-path}/internal/controller/**"
          deny:
            - pkg: github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller
              desc: the agent shares only internal/nodeapi and pkg/ with the controller
        # Each of these names the packages of the agent that some of its packages may import.
        agent-base:
          list-mode: lax
          files: ["${config-path}/internal/agent/host/**", "${config-path}/internal/agent/code/**", "${config-path}/internal/agent/unit/**", "${config-path}/internal/agent/kube/**", "${config-path}/internal/agent/backoff/**", "${config-path}/internal/agent/bitmap/**", "${config-path}/internal/agent/libvirt/**", "${config-path}/internal/agent/ram/**", "!$test"]
          deny: &upward
            - pkg: github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent
              desc: imports point down the list in docs/architecture.md, and no part imports another
          allow:
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/backoff
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/bitmap
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram
        agent-io:
          list-mode: lax
          files: ["${config-path}/internal/agent/config/**", "${config-path}/internal/agent/state/**", "${config-path}/internal/agent/distro/**", "${config-path}/internal/agent/unitfile/**", "${config-path}/internal/agent/workload/**", "${config-path}/internal/agent/guard/**", "${config-path}/internal/agent/watch/**", "${config-path}/internal/agent/cgroup/**", "${config-path}/internal/agent/interrupt/**", "!$test"]
          deny: *upward
          allow:
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/backoff
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/unit
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload
        agent-pure:
          list-mode: lax
          files: ["${config-path}/internal/agent/snapshot/**", "${config-path}/internal/agent/layout/**", "${config-path}/internal/agent/plan/**", "${config-path}/internal/agent/outcome/**", "!$test"]
          deny: *upward
          allow:
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/snapshot
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload
        agent-cluster:
          list-mode: lax
          files: ["${config-path}/internal/agent/rollout/**", "${config-path}/internal/agent/publish/**", "!$test"]
          deny: *upward
          allow:
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/backoff
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload
        agent-kubelet:
          list-mode: lax
          files: ["${config-path}/internal/agent/part/kubelet/**", "!$test"]
          deny: *upward
          allow:
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/backoff
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cgroup
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/snapshot
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/unit
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet
        agent-nova:
          list-mode: lax
          files: ["${config-path}/internal/agent/part/nova/**", "!$test"]
          deny: *upward
          allow:
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/snapshot
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/unit
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova
        agent-fences:
          list-mode: lax
          files: ["${config-path}/internal/agent/part/fence/**", "${config-path}/internal/agent/part/irq/**", "!$test"]
          deny: *upward
          allow:
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/backoff
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cgroup
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/interrupt
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/snapshot
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/unitfile
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload
        agent-audit:
          list-mode: lax
          files: ["${config-path}/internal/agent/audit/**", "!$test"]
          deny: *upward
          allow:
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cgroup
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/interrupt
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload
        agent-rescue:
          list-mode: lax
          files: ["${config-path}/internal/agent/rescue/**", "!$test"]
          deny: *upward
          allow:
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state
        agent-output:
          list-mode: lax
          files: ["${config-path}/internal/agent/report/**", "${config-path}/internal/agent/metrics/**", "!$test"]
          deny: *upward
          allow:
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state
            - github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code
        agent-size:
          list-mode: lax
          files:
            - "${config-path}/cmd/kubelet-cpu-agent/**"
            - "${config-path}/internal/**"
            - "!${config-path}/internal/controller/**"
            - "!$test"
          deny:
            - pkg: k8s.io/client-go/kubernetes
              desc: the clientset, and the scheme behind each typed client, cost memory on every node
            - pkg: sigs.k8s.io/controller-runtime
              desc: it costs memory on every node
  exclusions:
    presets: [comments, std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kubelet-cpu-agent/kubelet-cpu-agent]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
