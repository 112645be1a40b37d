apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: agent-sandbox
  labels: {app.kubernetes.io/name: agent-sandbox-server}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: agent-sandbox-server}
