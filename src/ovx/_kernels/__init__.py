"""The Cython kernels.

- `core/`, `labels/` and `text/` are scalar code, which is compiled once.
- `inference/` and `solver/` are compiled for each instruction set and float type, and
  `dispatch` selects among the resulting modules. Both include `simd/` textually.
"""
