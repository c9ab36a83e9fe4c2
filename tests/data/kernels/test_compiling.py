import importlib
import sys

import numba
import pytest

from thoraxnet.data.kernels import compiling

HEADER = "from thoraxnet.data.kernels.compiling import kernel\n"


def forget():
    compiling.source_digest.cache_clear()
    importlib.invalidate_caches()
    for name in ("caller", "callee"):
        sys.modules.pop(name, None)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Write two modules, of which one calls the other's kernel, and import them anew."""
    folder = tmp_path / "kernels"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    outer = "from callee import inner\n@kernel\ndef outer(): return inner()"
    (folder / "caller.py").write_text(HEADER + outer)  # once, since older Numba goes by its date

    def installed(value):
        (folder / "callee.py").write_text(f"{HEADER}@kernel\ndef inner(): return {value}")
        forget()
        return importlib.import_module("caller").outer

    yield installed
    forget()


def test_the_cache_serves_until_a_callee_or_the_version_changes(install, monkeypatch):
    def result_and_cache_hits(outer):
        return outer(), len(outer.stats.cache_hits)

    assert result_and_cache_hits(install(1)) == (1, 0)
    assert result_and_cache_hits(install(1)) == (1, 1)
    assert result_and_cache_hits(install(2)) == (2, 0)
    monkeypatch.setattr(compiling, "__version__", "99")
    assert result_and_cache_hits(install(2)) == (2, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="it moves the user's cache by XDG_CACHE_HOME")
def test_kernels_run_where_no_cache_can_be_written(install, tmp_path, monkeypatch):
    blocked = tmp_path / "kernels" / "__pycache__"
    blocked.touch()  # unlike permissions, a file in the folder's place stops root too
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    outer = install(3)
    assert (outer(), outer.stats.cache_path) == (3, None)
