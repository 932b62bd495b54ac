import runpy

import numba
import pytest

from traitmap import compiling

KERNEL_SOURCE = """
from traitmap.compiling import compile_kernel

@compile_kernel()
def double(x):
    return 2 * x
"""


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Return a function that loads a kernel as a new process on a terminal would."""
    (path := tmp_path / "kernel.py").write_text(KERNEL_SOURCE)
    monkeypatch.setenv("FORCE_COLOR", "1")

    def load_kernel():
        monkeypatch.setattr(compiling._listener, "has_notified", False)
        return runpy.run_path(str(path))["double"]

    return load_kernel


def test_a_cache_miss_is_announced_once_and_a_hit_is_not(load_kernel, capsys):
    double = load_kernel()
    assert (double(2), double(0.25)) == (4, 0.5)
    assert capsys.readouterr().err.count("Compiling") == 1
    assert load_kernel()(2) == 4
    assert capsys.readouterr().err == ""


def test_other_functions_and_redirected_output_get_no_notice(load_kernel, capsys, monkeypatch):
    double = load_kernel()
    assert numba.njit(lambda x: x)(1) == 1
    monkeypatch.delenv("FORCE_COLOR")
    assert double(2) == 4
    assert capsys.readouterr().err == ""
