"""Fast tests, with no cluster."""
