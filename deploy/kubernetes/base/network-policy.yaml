# A second wall, where the network plug-in enforces it: workers answer and never call out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agent-sandbox
  labels: {app.kubernetes.io/name: agent-sandbox-server}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: agent-sandbox-server}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: http}
