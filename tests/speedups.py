"""A pytest plugin that keeps the libraries from repeating their own work in test after test."""

import atexit
import gc
import pkgutil
import sys
from contextlib import nullcontext
from functools import cache
from unittest.mock import patch

import pytest
from matplotlib.figure import Figure

LONGEST = (
    *("test_every_paper.py", "test_docs.py", "test_export.py", "test_every_study.py"),
    *("test_package.py", "test_privacy.py"),
)
"""These files start first, so that no worker is left with one of them at the end."""
PRIVACY = ("test_privacy.py", "test_allow_list.py", "test_dashboard.py")
SAVE_FIGURE = Figure.savefig
BLANK = b'<svg xmlns="http://www.w3.org/2000/svg"/>'
_rendered = set()


def pytest_configure():
    gc.set_threshold(100_000)  # as a command does, which makes the imports faster


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONGEST)


def pytest_collection_finish():
    gc.freeze()  # each fold ends with a collection, which would walk through every library
    atexit.register(gc.unfreeze)  # or Triton reports its frozen objects as leaks


def pytest_runtest_logfinish():
    gc.collect()
    gc.freeze()  # the libraries that the test has imported, and their caches


@pytest.fixture(scope="session", autouse=True)
def _one_search_of_the_libraries():
    """Each Trainer would search all packages for callbacks, and each export parse all ONNX ops."""
    searches = (
        "lightning.fabric.utilities.registry.entry_points",
        "onnxscript._framework_apis.torch_2_11.get_torchlib_ops",
    )
    with pytest.MonkeyPatch.context() as patches:
        for name in searches if "lightning" in sys.modules else ():
            patches.setattr(name, cache(pkgutil.resolve_name(name)))
        yield


@pytest.fixture(scope="module", autouse=True)
def _each_kind_of_figure_once(request):
    """Plot every figure, but have Matplotlib write only the first of each kind as a real SVG.

    The tests in `tests/common/report`, and those that search the files for leaks, get all of them.
    """
    reads_figures = request.path.parent.name == "report" or request.path.name in PRIVACY
    with patch.object(Figure, "savefig", SAVE_FIGURE if reads_figures else _save_first_of_kind):
        yield


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef):
    """Write all the figures of the shared run, whichever test asks for it first."""
    is_run = fixturedef.argname == "run"
    with patch.object(Figure, "savefig", SAVE_FIGURE) if is_run else nullcontext():
        return (yield)


def _save_first_of_kind(figure, file, **options):
    kind = tuple((p.get_xlabel(), p.get_ylabel(), len(p.get_children())) for p in figure.axes)
    if options.get("format") == "svg" and kind in _rendered:
        file.write(BLANK)
    else:
        SAVE_FIGURE(figure, file, **options)
        _rendered.add(kind)
