"""Benchmarks of ovx against baseline implementations: `python -m benchmarks --help`."""

import os

# These variables restrict OpenBLAS to older, narrower kernels, which would slow the
# baselines and loosen the hardware bound. OpenBLAS reads them when NumPy is first
# imported.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)
