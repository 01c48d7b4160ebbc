# The highest priority that preempts nobody. An agent that only observes must cost no pod its place.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: kubelet-cpu-agent
  labels:
    app.kubernetes.io/name: kubelet-cpu-agent
value: 1000000000
preemptionPolicy: Never
