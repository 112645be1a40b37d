# Growing past minReplicas needs the cluster's metrics server.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: agent-sandbox
  labels: {app.kubernetes.io/name: agent-sandbox-server}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: agent-sandbox}
  minReplicas: 3
  maxReplicas: 30
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
