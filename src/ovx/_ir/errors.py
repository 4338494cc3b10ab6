"""Graph construction errors, and the validation shared by operators."""

import numpy as np


class UnsupportedModelError(ValueError):
    """The model must run through its Python methods. The message gives the reason."""


class InvalidGraphError(UnsupportedModelError):
    """The arrays or nodes of a graph are inconsistent, as in a corrupt file."""

    def __str__(self) -> str:
        return f"The model is invalid: {self.args[0]}."


def check_array(
    name: str, array: object, shape: tuple[int, ...], dtypes: str = "f4 f8"
) -> None:
    """Raise unless `array` has `shape` and one of the space-separated `dtypes`."""
    if not isinstance(array, np.ndarray):
        raise InvalidGraphError(f"{name} is a {type(array).__name__}, not an array")
    if array.shape != shape:
        raise InvalidGraphError(f"{name}.shape={array.shape}, expected {shape}")
    if array.dtype not in dtypes.split():
        raise InvalidGraphError(f"{name}.dtype={array.dtype}, expected {dtypes}")


def check_value(name: str, value: object, is_valid: object) -> None:
    if not is_valid:
        raise InvalidGraphError(f"{name}={value!r} is out of range")


def check_column_count(name: str, actual: int | None, expected: int | None) -> None:
    """Raise unless the counts are equal. A count of None is unknown and passes."""
    if actual != expected and actual is not None and expected is not None:
        raise InvalidGraphError(f"{name} has {actual} columns, expected {expected}")
