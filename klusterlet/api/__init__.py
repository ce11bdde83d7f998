"""The Kubernetes and OCM APIs as data: models, kinds, names and conditions."""
