# Gives each worker a kernel of its own, between its jobs and the node. That kernel must offer
# Landlock: gVisor's does not, so with gVisor use `--backend kubernetes --runtime gvisor` instead.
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
            runtimeClassName: kata # a name from `kubectl get runtimeclass`
