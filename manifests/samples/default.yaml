# Manages the operator's own cluster. Needs bootstrap-hub-kubeconfig in open-cluster-management-agent.
apiVersion: operator.open-cluster-management.io/v1
kind: Klusterlet
metadata:
  name: klusterlet
spec:
  clusterName: local-cluster
  deployOption:
    mode: Default
