# As Hosted, with both agents in one pod. Its two Secrets go in the namespace edge-2.
apiVersion: operator.open-cluster-management.io/v1
kind: Klusterlet
metadata:
  name: edge-2
spec:
  clusterName: edge-2
  deployOption:
    mode: SingletonHosted
