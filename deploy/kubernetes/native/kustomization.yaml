# Gives each job namespaces of its own. The Pod stays unprivileged, but it must be allowed to make user
# namespaces and mount /proc, which the baseline and restricted standards forbid. Needs Kubernetes
# 1.33, containerd 2.0 or CRI-O, and Linux 6.3.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: agent-sandbox}
      spec:
        template:
          spec:
            hostUsers: false
            securityContext:
              # These bind the server. Each job gets the profile's own filter.
              seccompProfile: {type: Unconfined}
              appArmorProfile: {type: Unconfined}
            containers:
              - name: worker
                env:
                  - {name: BACKEND, value: native}
                securityContext: {procMount: Unmasked}
