"""Tests against real API servers, and the benchmarks."""
