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
        # Imports point down the list in CONTRIBUTING.md. These rules guard its three seams.
        parts:
          list-mode: lax
          files: ["${config-path}/internal/agent/part/**", "!$test"]
          allow: [github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/]
          deny:
            - {pkg: "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part", desc: no part imports another}
            - {pkg: "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout", desc: a part reaches the turn and the Node only through plan}
            - {pkg: "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report", desc: a part reports only through plan}
        loop:
          list-mode: lax
          files:
            - "${config-path}/internal/agent/**"
            - "!${config-path}/internal/agent/part/**"
            - "!${config-path}/internal/agent/parts.go"
            - "!${config-path}/internal/agent/cli/validation.go"
            - "!$test"
          deny:
            - {pkg: "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part", desc: only the list of parts and the check of a config name a part}
        facts:
          list-mode: lax
          files:
            - "${config-path}/internal/agent/{census,kubeletfacts,novafacts,host,systemd,libvirt,kube,config,state,ram,code}/**"
            - "!$test"
          deny:
            - {pkg: "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout", desc: what reads the node knows nothing of what the agent is going to do}
            - {pkg: "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan", desc: what reads the node knows nothing of what the agent is going to do}
            - {pkg: "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome", desc: what reads the node knows nothing of what the agent is going to do}
            - {pkg: "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout", desc: what reads the node knows nothing of what the agent is going to do}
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
