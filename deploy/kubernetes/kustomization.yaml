# A fleet of `agent-sandbox serve` workers; docs/kubernetes.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
images:
  - name: agent-sandbox-server
    newName: agent-sandbox-server # where you pushed the image
    newTag: local
components: []
# Stronger walls, where the cluster allows them:
# components: [native]
# components: [runtime-class]
