version: "2"

run:
  build-tags: [integration, e2e, lab]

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
