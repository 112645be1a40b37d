apiVersion: v1
kind: Service
metadata:
  name: agent-sandbox
  labels: {app.kubernetes.io/name: agent-sandbox-server}
spec:
  selector: {app.kubernetes.io/name: agent-sandbox-server}
  ports:
    - {name: http, port: 8750, targetPort: http}
