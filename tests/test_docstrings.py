"""Every public class, function and method has a complete numpydoc docstring."""

import inspect
import re

import pytest

import ovx
from ovx.feature_extraction.text import CountVectorizer, TfidfVectorizer

PUBLIC_OBJECTS = [
    *(getattr(ovx, name) for name in ovx.__all__),
    CountVectorizer,
    TfidfVectorizer,
    type(ovx.precision_at_k_scorer(1)),
]


def is_defined_in_ovx(member):
    return (getattr(member, "__module__", None) or "").split(".")[0] == "ovx"


def iter_public_members(cls):
    """Yield (name, function or property) for each public member that ovx defines.

    Members inherited from scikit-learn, and the `set_*_request` methods that it
    generates, have scikit-learn's docstrings.
    """
    for name in dir(cls):
        if name.startswith("_") and name != "__call__":
            continue
        defining_class = next(base for base in cls.__mro__ if name in vars(base))
        if not is_defined_in_ovx(defining_class):
            continue
        member = vars(defining_class)[name]
        if type(member).__name__ == "RequestMethod":
            continue
        if not isinstance(member, property):
            member = inspect.unwrap(getattr(cls, name))
            if not callable(member):
                continue
        yield name, member


def collect_public_api():
    """Return all public classes, functions, methods and properties by name."""
    api = {}
    for public_object in filter(callable, PUBLIC_OBJECTS):
        api[public_object.__name__] = public_object
        if inspect.isclass(public_object):
            for name, member in iter_public_members(public_object):
                api[f"{public_object.__name__}.{name}"] = member
    return api


def parse_sections(docstring):
    """Return the body of each numpydoc section of `docstring`, by its title."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}$", inspect.cleandoc(docstring), flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def parse_parameter_names(docstring):
    """Return the names in the Parameters section, without leading asterisks."""
    section = parse_sections(docstring).get("Parameters", "")
    headers = re.findall(r"^[^\s:][^:\n]*", section, re.M)
    return [name.strip(" *\\") for header in headers for name in header.split(",")]


PUBLIC_API = collect_public_api()
CALLABLES = [name for name, member in PUBLIC_API.items() if callable(member)]
FUNCTIONS = [name for name in CALLABLES if not inspect.isclass(PUBLIC_API[name])]


def test_public_api_includes_decorated_and_inherited_members():
    assert {
        "compile",
        "OneVsRestClassifier.partial_fit",
        "OneVsRestClassifier.predict_proba",
        "OneVsRestClassifier.score",
        "PrecisionAtK.__call__",
        "Predictor.predict",
        "TfidfVectorizer.transform",
    } <= set(FUNCTIONS)
    assert "OneVsRestClassifier.coef_" in PUBLIC_API


@pytest.mark.parametrize("name", PUBLIC_API)
def test_public_member_has_docstring(name):
    assert (PUBLIC_API[name].__doc__ or "").strip()


@pytest.mark.parametrize("name", CALLABLES)
def test_documented_parameters_equal_signature(name):
    member = PUBLIC_API[name]
    expected = [p for p in inspect.signature(member).parameters if p != "self"]
    assert sorted(parse_parameter_names(member.__doc__ or "")) == sorted(expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_with_return_value_has_returns_section(name):
    function = PUBLIC_API[name]
    if inspect.signature(function).return_annotation not in (None, "None"):
        sections = parse_sections(function.__doc__ or "")
        assert sections.get("Returns", sections.get("Yields", "")).strip()
