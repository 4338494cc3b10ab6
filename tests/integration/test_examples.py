"""Tests of the examples, the documentation's code and links, and the benchmark CLI."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ovx
from examples import iris
from tests.integration.script_runner import run_source

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# No test checks the timings that an example prints, so one run of each is enough.
SINGLE_TIMING_PRELUDE = """
import time, timeit
time.sleep = lambda seconds: None
timeit.repeat = lambda function, **options: [timeit.timeit(function, number=1)]
"""


def read_example(name):
    return (ROOT / "examples" / name).read_text("utf-8")


def find_code_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def run_module(*arguments, cwd, **environment):
    """Run `python -m *arguments` with added environment variables; return stdout."""
    result = subprocess.run(
        [sys.executable, "-m", *arguments],
        cwd=cwd,
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONUTF8": "1"} | environment,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_iris_example_matches_published_values():
    X_train, X_test, y_train, y_test = iris.load_splits()
    model = iris.fit_model(X_train, y_train)
    coef = [
        [-9.38725178, -8.62196104],
        [2.54760621, -2.34616582],
        [9.8260878, 6.51345035],
    ]
    assert_allclose(model.coef_, coef)
    assert_allclose(model.intercept_, [-12.237882, -0.89485178, -9.10527128])
    scores = [-31.89167281, -2.6310295, 7.67801924]
    assert_allclose(model.decision_function(X_test)[0], scores)
    probabilities = [1.32305547e-14, 6.29676452e-02, 9.37032355e-01]
    assert_allclose(model.predict_proba(X_test)[0], probabilities)
    assert model.predict(X_test)[0] == 2
    assert np.sum(model.predict(X_test) != y_test) == 1

    binary_model = iris.fit_model(X_train, y_train == 2)
    assert_allclose(binary_model.coef_, coef[2:])
    probabilities = [4.62676696e-04, 9.99537323e-01]
    assert_allclose(binary_model.predict_proba(X_test)[0], probabilities)


def test_iris_example_writes_plot(tmp_path):
    assert "1 of 45" in run_source(read_example("iris.py"), tmp_path)
    assert (tmp_path / "iris.png").read_bytes().startswith(b"\x89PNG")


def test_quickstart_example_matches_sklearn(tmp_path):
    output = run_source(SINGLE_TIMING_PRELUDE + read_example("quickstart.py"), tmp_path)
    pattern = r"accuracy 0\.9\d+; same labels as scikit-learn: True"
    assert len(re.findall(pattern, output)) == 2


@pytest.mark.parametrize(
    "page", list(filter(find_code_blocks, PAGES)), ids=lambda page: page.name
)
def test_docs_code_blocks_concatenated_run_without_error(page, tmp_path):
    run_source("\n".join(find_code_blocks(page)), tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_docs_relative_links_resolve(page):
    links = re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8"))
    for path, anchor in links:
        text = ((page.parent / path) if path else page).read_text("utf-8")
        headings = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
        anchors = [heading.replace(" ", "-") for heading in headings]
        assert not anchor or anchor in anchors


def test_docstring_examples_pass():
    text = "\n".join(getattr(ovx, name).__doc__ for name in ovx.__all__)
    examples = doctest.DocTestParser().get_doctest(text, {}, "ovx", None, 0)
    n_failed, n_attempted = doctest.DocTestRunner().run(examples)
    assert n_attempted and not n_failed


def test_measurements_page_matches_recorded_results(tmp_path):
    """The command overwrites the page, so it runs on a copy of the package."""
    shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks")
    (tmp_path / "docs").mkdir()
    run_module("benchmarks.figures", cwd=tmp_path)
    actual, expected = (
        (root / "docs/measurements.md").read_text("utf-8") for root in (tmp_path, ROOT)
    )
    assert actual == expected


@pytest.fixture(scope="module")
def benchmark_output():
    filter_option = "--only=^(tally_votes, 26 classes, float32|binarizers on ten rows)"
    arguments = "benchmarks", "kernels", "labels", filter_option, "--rounds=1"
    return run_module(*arguments, cwd=ROOT, OPENBLAS_CORETYPE="Nehalem")


def test_benchmark_command_prints_summary(benchmark_output):
    assert "geometric mean" in benchmark_output


def test_benchmark_command_ignores_openblas_coretype(benchmark_output):
    assert "BLAS:" in benchmark_output
    assert "Nehalem" not in benchmark_output
