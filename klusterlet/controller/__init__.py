"""The operator: what happens to each Klusterlet, and the process around it."""
