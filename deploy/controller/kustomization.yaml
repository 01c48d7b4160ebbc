apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
- pairs:
    app.kubernetes.io/part-of: kubelet-cpu-agent
resources:
- namespace.yaml
- kubelet-cpu-agent.io_novaworkloadpolicies.yaml
- rbac.yaml
- deployment.yaml
- webhook.yaml
# No image is published. Build one and name it in an overlay:
# images:
# - {name: nova-workload-controller, newName: REGISTRY/nova-workload-controller, newTag: TAG}
