apiVersion: v1
kind: ServiceAccount
metadata:
  name: klusterlet
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "klusterlet.labels" . | nindent 4 }}
imagePullSecrets:
  - name: open-cluster-management-image-pull-credentials
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: klusterlet
  labels: {{- include "klusterlet.labels" . | nindent 4 }}
rules:
  - apiGroups: [operator.open-cluster-management.io]
    resources: [klusterlets]
    verbs: [get, list, watch, patch]
  - apiGroups: [operator.open-cluster-management.io]
    resources: [klusterlets/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  # The agents, and what they need around them.
  - apiGroups: [""]
    resources: [namespaces, secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts, configmaps]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, clusterroles]
    verbs: [get, list, watch, create, update, delete, bind, escalate]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, clusterrolebindings]
    verbs: [get, list, watch, create, update, delete]
  # To see whether a namespace holds anything of someone else's before deleting it.
  - apiGroups: [""]
    resources: [services, persistentvolumeclaims]
    verbs: [list]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list]
  # For agents that manage this very cluster: the Default and Singleton modes.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - appliedmanifestworks.work.open-cluster-management.io
      - clusterclaims.cluster.open-cluster-management.io
      - clusterproperties.about.k8s.io
    verbs: [get, list, watch, update]
  - apiGroups: [work.open-cluster-management.io]
    resources: [appliedmanifestworks]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: klusterlet
  labels: {{- include "klusterlet.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: klusterlet}
subjects:
  - {kind: ServiceAccount, name: klusterlet, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: klusterlet-lock
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "klusterlet.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: klusterlet-lock
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "klusterlet.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: klusterlet-lock}
subjects:
  - {kind: ServiceAccount, name: klusterlet, namespace: {{ quote .Release.Namespace }}}
