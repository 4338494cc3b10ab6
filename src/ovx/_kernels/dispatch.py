"""Selection of the compiled SIMD modules for this CPU and a float type."""

from __future__ import annotations

import importlib
import importlib.util
import os
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ovx._core import detect_instruction_sets

if TYPE_CHECKING:
    from ovx._kernels.inference import KernelModule
    from ovx._kernels.solver import SolverModule

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def list_instruction_sets() -> list[str]:
    """Return the built instruction sets that this CPU supports, the widest last."""
    return [
        name
        for name in detect_instruction_sets()
        if importlib.util.find_spec(f"ovx._kernels.inference.{name}_float64")
    ]


@cache
def get_instruction_set() -> str:
    """Return the instruction set in OVX_ISA, or by default the widest available."""
    available = list_instruction_sets()
    name = os.environ.get("OVX_ISA", "").strip().lower() or available[-1]
    if name not in available:
        raise ValueError(f"OVX_ISA={name!r} must be one of {available} on this CPU.")
    return name


@cache
def _import_module(package: str, instruction_set: str, dtype: np.dtype) -> Any:
    name = f"ovx._kernels.{package}.{instruction_set}_{dtype.name}"
    return importlib.import_module(name)


@cache
def get_kernel_module(dtype: np.dtype) -> KernelModule:
    """Return the compiled inference module that computes in `dtype`."""
    return _import_module("inference", get_instruction_set(), dtype)


def get_solver_module(dtype: np.dtype) -> SolverModule:
    """Return the compiled solver module that computes in `dtype`."""
    return _import_module("solver", get_instruction_set(), dtype)
