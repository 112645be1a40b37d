# What `--backend kubernetes` needs in the namespace where it makes Pods. Whoever holds this role
# can reach every sandbox there, so give sandboxes a namespace of their own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: agent-sandbox
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/attach]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, get]
  # Only for --network policy.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, get, patch]
