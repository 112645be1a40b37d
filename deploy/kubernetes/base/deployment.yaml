# The workers. They pass the restricted Pod Security Standard and hold no cluster credentials.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent-sandbox
  labels: {app.kubernetes.io/name: agent-sandbox-server}
spec:
  # No `replicas`: the autoscaler owns that number, and each apply would reset it.
  selector:
    matchLabels: {app.kubernetes.io/name: agent-sandbox-server}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent-sandbox-server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Covers the pause below and the longest job that the `agent` profile allows.
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: agent-sandbox-server}
      containers:
        - name: worker
          image: agent-sandbox-server
          args:
            - serve
            - --listen=0.0.0.0:8750
            - --token-file=/run/secrets/agent-sandbox/token
            - --backend=$(BACKEND)
            - --jobs=2
            - --drain-timeout=65
            # An open sandbox lives in one worker, and the Service could not find it again.
            - --max-sandboxes=0
          env:
            - {name: BACKEND, value: landlock}
          ports:
            - {name: http, containerPort: 8750}
          # Memory is --jobs times the largest profile on offer (512 MiB and 320 MiB of files, or a
          # compiler's 1 GiB), with room for the watchdog's overshoot and for the server.
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {cpu: "2", memory: 3Gi}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Nodes go on sending connections until they learn that this Pod is leaving.
            preStop:
              exec: {command: [sleep, "3"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: token, mountPath: /run/secrets/agent-sandbox, readOnly: true}
      volumes:
        # In memory, so that the kernel caps what the polled workspace limit could overshoot.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
        - name: token
          secret: {secretName: agent-sandbox-token, defaultMode: 0440}
