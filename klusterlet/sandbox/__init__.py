"""Real Kubernetes control planes on loopback, for the demo, the tests and the benchmark. No pods run on them."""
