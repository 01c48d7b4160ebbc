# Helm 4 takes a post-renderer only as a plugin. This one runs the
# nova-workload-controller on PATH, so the flags are the same as with Helm 3.
apiVersion: v1
type: postrenderer/v1
name: nova-workload-controller
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
  - command: nova-workload-controller
