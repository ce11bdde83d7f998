"""A small Kubernetes client runtime. It knows nothing of Klusterlets."""
