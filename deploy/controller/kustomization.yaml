# The controller alone, in the namespace of deploy/daemonset/namespace.yaml.
# deploy/nova adds it to the agent's overlay, with all that it needs for Nova.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
- pairs:
    app.kubernetes.io/part-of: kubelet-cpu-agent
resources:
- kubelet-cpu-agent.io_novaworkloadpolicies.yaml
- rbac.yaml
- priority.yaml
- deployment.yaml
- webhook.yaml
- network.yaml
- keep-cpu-sets.yaml
# No image is published. The agent's has the controller too, so name that in an overlay:
# images:
# - {name: nova-workload-controller, newName: REGISTRY/kubelet-cpu-agent, newTag: TAG}
