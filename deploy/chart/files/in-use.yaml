# A new pod of a nova-compute that takes its CPU sets from the controller does not start without it.
# So this refuses to remove the controller while a policy's status counts such a DaemonSet.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nova-workload-controller-in-use
spec:
  # It must hold nothing up before the CRD has come, or after it has gone.
  failurePolicy: Ignore
  paramKind: {apiVersion: kubelet-cpu-agent.io/v1alpha1, kind: NovaWorkloadPolicy}
  matchConstraints:
    resourceRules:
    - apiGroups: ["", apps, rbac.authorization.k8s.io, admissionregistration.k8s.io, apiextensions.k8s.io]
      apiVersions: [v1]
      resources:
      - deployments
      - services
      - serviceaccounts
      - secrets
      - roles
      - rolebindings
      - clusterroles
      - clusterrolebindings
      - mutatingwebhookconfigurations
      - customresourcedefinitions
      resourceNames: [nova-workload-controller, nova-workload-controller-namespace, novaworkloadpolicies.kubelet-cpu-agent.io]
      operations: [DELETE]
    - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], resourceNames: [kubelet-cpu-agent], operations: [DELETE]}
    # The chart makes this before Helm removes anything.
    - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], resourceNames: [nova-workload-controller-uninstall], operations: [CREATE]}
  validations:
  - expression: params.?status.?wired.orValue(0) == 0
    message: >-
      nova-compute takes its CPU sets from nova-workload-controller, and would not start without it. First give the sets
      to Nova's own config, as docs/upgrade.md shows. After helm uninstall, helm rollback to the last revision lets you upgrade again
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nova-workload-controller-in-use
spec:
  policyName: nova-workload-controller-in-use
  paramRef:
    namespace: NOVA
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
