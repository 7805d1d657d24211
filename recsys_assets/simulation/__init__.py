"""A simulated app store, for the demo, the tests and the benchmarks."""
