# As Default, with both agents in one pod.
apiVersion: operator.open-cluster-management.io/v1
kind: Klusterlet
metadata:
  name: klusterlet
spec:
  clusterName: local-cluster
  deployOption:
    mode: Singleton
