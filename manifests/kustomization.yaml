# To uninstall, use `kubectl delete -f operator.yaml`. Deleting the CRD would delete every Klusterlet.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crd.yaml
  - operator.yaml
