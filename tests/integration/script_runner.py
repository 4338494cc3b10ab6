"""Runs Python source in a new process, without the cost of importing scikit-learn."""

import io
import multiprocessing
import os
import runpy
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout

# ovx is not preloaded, so each script imports and initializes it as a user's would.
PRELOADED_MODULES = ["pandas", "pytest", "sklearn.ensemble", "sklearn.multiclass"]


def _run_as_main(path):
    os.chdir(path.parent)
    sys.argv = [str(path)]
    with redirect_stdout(io.StringIO()) as stdout:
        runpy.run_path(str(path), run_name="__main__")
    return stdout.getvalue()


def run_source(source, directory):
    """Run `source` as `__main__` in `directory`; return its stdout or re-raise."""
    path = directory / "script.py"
    path.write_text(source, "utf-8")
    if sys.platform == "linux":
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED_MODULES)
    else:
        context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_run_as_main, path).result()
