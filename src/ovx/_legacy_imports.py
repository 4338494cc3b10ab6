"""The private module paths that pickles of formats 1 to 3 reference.

Those pickles refer to a public function, or to a classifier attribute, by the module
that defined it. Importing such a module returns a stub with the current objects.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import ovx

_LEGACY_MODULES = frozenset(
    f"ovx.{name}"
    for name in """_functions _functions.arrays _functions.compiling
    _functions.converting _functions.describing _functions.ranking _functions.scoring
    _functions.thresholds _labels.single _estimators.cell _estimators.holder""".split()
)


def _get_legacy_attribute(name: str) -> Any:
    match name:
        case "Cell":
            return SimpleNamespace(loaded=ovx.load_estimator_store)
        case "_Serving":
            return ovx.PredictorCache
        case "Description":
            return ovx.ModelDescription
    if name not in ovx.__all__:
        raise AttributeError(name)
    return getattr(ovx, name)


class _LegacyModuleFinder:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        loader: Any = self
        return (
            ModuleSpec(name, loader, is_package=True)
            if name in _LEGACY_MODULES
            else None
        )

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _get_legacy_attribute


def install_finder() -> None:
    sys.meta_path.append(_LegacyModuleFinder())
