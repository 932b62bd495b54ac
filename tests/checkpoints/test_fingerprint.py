import importlib
import runpy
import sys

import pytest

from traitmap.checkpoints.fingerprint import compute_fingerprint

# Each script's `job` depends on VALUE by another route.
SCRIPTS = {
    "constant": "K = VALUE\ndef job(): return K",
    "dictionary": "K = {'a': [VALUE]}\ndef job(): return K['a']",
    "comprehension": "K = VALUE\ndef job(): return [K for _ in range(2)]",
    "helper": "def g(x=VALUE): return x\ndef f(): return g() or f()\ndef job(): return f()",
    "dispatch": "K = {'a': lambda: VALUE}\ndef job(): return K['a']()",
    "cache": "import functools\n@functools.cache\ndef f(): return VALUE\ndef job(): return f()",
    "partial": "import functools\nf = functools.partial(max, VALUE)\ndef job(): return f(0)",
    "static": "class A:\n @staticmethod\n def f(): return VALUE\ndef job(): return A.f()",
    "property": "class A:\n @property\n def f(s): return VALUE\na = A()\ndef job(): return a.f",
    "base": "class A:\n k = {'a': VALUE}\nclass B(A): pass\ndef job(): return B.k",
    "callable": "class A:\n def __call__(s): return VALUE\njob = A()",
    "dataclass": "import dataclasses as d\n@d.dataclass\nclass A:\n k: int = VALUE\njob = A()",
    "enum": "import enum\nclass A(enum.Enum):\n K = VALUE\ndef job(): return A.K.value",
    "namedtuple": "import typing\nclass A(typing.NamedTuple):\n k: int = VALUE\njob = lambda: A()",
    "namespace": "import types\nK = types.SimpleNamespace(k=VALUE)\ndef job(): return K.k",
    "attribute": "def job(): return job.k\njob.k = VALUE",
    "dynamic": "K = VALUE\ndef job(): return globals()['K']",
    "regex": "import re\nK = re.compile('a' * 300 + 'VALUE')\ndef job(): return K",
    "frame": "import pandas as pd\nK = pd.DataFrame({'a': ['VALUE']})\ndef job(): return K",
    "scipy": "from scipy import stats\nK = stats.norm(VALUE)\ndef job(): return K.mean()",
    "numba": "import numba\n@numba.njit\ndef f(): return VALUE\ndef job(): return f()",
    "lock": "import threading\nL = threading.Lock()\ndef job(): return L, VALUE",
    "module": "import user_helpers\ndef job(): return user_helpers.get_value()",
    "from": "from user_helpers import get_value\ndef job(): return get_value()",
    "local import": "def job():\n from user_helpers import get_value\n return get_value()",
}


@pytest.fixture
def hash_script(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def hash_job(source, value):
        (tmp_path / "user_helpers.py").write_text(f"K = {value}\ndef get_value(): return K")
        (tmp_path / "script.py").write_text(source.replace("VALUE", str(value)))
        importlib.invalidate_caches()
        fingerprint = compute_fingerprint(runpy.run_path(str(tmp_path / "script.py"))["job"])
        sys.modules.pop("user_helpers", None)
        return fingerprint

    return hash_job


@pytest.mark.parametrize("source", SCRIPTS.values(), ids=SCRIPTS)
def test_the_fingerprint_changes_exactly_when_a_dependency_does(hash_script, source):
    assert hash_script(source, 2) == hash_script(source, 2) != hash_script(source, 30)


def test_unused_code_and_comments_leave_the_fingerprint_unchanged(hash_script):
    source = "def job(): return 1"
    assert hash_script(source, 2) == hash_script(f"# A comment.\nUNUSED = VALUE\n{source}", 30)


def test_an_opaque_object_never_matches():
    generator = (index for index in range(3))
    assert compute_fingerprint(generator) != compute_fingerprint(generator)
