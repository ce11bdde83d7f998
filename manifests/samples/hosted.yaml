# Needs the Secrets external-managed-kubeconfig and bootstrap-hub-kubeconfig in the namespace edge-1.
apiVersion: operator.open-cluster-management.io/v1
kind: Klusterlet
metadata:
  name: edge-1
spec:
  clusterName: edge-1
  deployOption:
    mode: Hosted
