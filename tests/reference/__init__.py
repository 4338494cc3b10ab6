"""Pure Python kernels: references for the tests, and baselines for the benchmarks."""
