import linecache
import os
import subprocess
import sys
from pathlib import Path

import pytest

from algofit.core.parameters import Choice
from algofit.core.space import Space
from algofit.runs.user_code.hashes import compute_portable_digest, compute_source_digest
from algofit.runs.user_family import compute_program_digest, find_named_paths

# In each script, VALUE is an input of compute_cost. The scripts have no file, like a notebook.
SCRIPTS = {
    "callee": "def get(): return VALUE\ndef compute_cost(): return get()",
    "recursion": "def get(): return compute_cost(VALUE)\ndef compute_cost(): return get()",
    "global": "TABLE = {'a': [VALUE]}\ndef compute_cost(): return [TABLE[k] for k in 'a']",
    "array": "import numpy\nA = numpy.full(5000, VALUE)\ndef compute_cost(): return A",
    "closure": "def make(n): return lambda: n\ncompute_cost = make(VALUE)",
    "default": "def compute_cost(*, n=int('VALUE')): return n",
    "base class": "class A:\n n = VALUE\nclass B(A): pass\ndef compute_cost(): return B()",
    "property": "class A:\n @property\n def n(s): return VALUE\na = A()\ncompute_cost = lambda: a",
    "callable": "class A:\n def __call__(s): pass\ncompute_cost = A()\ncompute_cost.n = VALUE",
    "bound method": "class A:\n def get(s): return VALUE\ncompute_cost = A().get",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass A:\n n: int = VALUE\n"
    "def compute_cost(): return A()",
    "cache": "import functools\n@functools.cache\ndef get(): return VALUE\n"
    "def compute_cost(): return get()",
    "partial": "import functools\ncompute_cost = functools.partial(max, VALUE)",
    "library decorator": "import contextlib\n@contextlib.contextmanager\ndef get(): yield VALUE\n"
    "def compute_cost(): return get()",
    "dispatch": "import functools\n@functools.singledispatch\ndef compute_cost(a): pass\n"
    "compute_cost.register(int, lambda a: VALUE)",
}


def hash_script(text):
    namespace = {"__name__": "__main__"}
    exec(text, namespace)
    return compute_source_digest(namespace["compute_cost"])


@pytest.mark.parametrize("name", SCRIPTS)
def test_compute_source_digest_changed_dependency_changes_digest(name):
    original, changed = (SCRIPTS[name].replace("VALUE", value) for value in "37")
    assert hash_script(original) != hash_script(changed)
    assert hash_script(original) == hash_script(f"# A comment\nBUDGET = 60\n{original}")


@pytest.mark.parametrize(
    "script",
    [
        "import {package}.outer\ndef compute_cost(): return {package}.outer.get()",
        "from {package}.outer import get\ndef compute_cost(): return get()",
        "def compute_cost():\n from {package} import outer\n return outer.get()",
    ],
)
def test_compute_source_digest_edited_transitive_import_changes_digest(
    script, tmp_path, monkeypatch
):
    package = tmp_path / f"package_{len(script)}"
    package.mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    (package / "outer.py").write_text("def get():\n from . import inner\n return inner.N")
    digests = []
    for text in ("N = 3", "N = 3  # a comment", "N = 7"):
        (package / "inner.py").write_text(text)
        digests.append(hash_script(script.format(package=package.name)))
    assert digests[0] == digests[1] != digests[2]


def test_compute_source_digest_assigned_module_attribute_changes_digest(tmp_path, monkeypatch):
    (tmp_path / "assigned_settings.py").write_text("N = 0")
    monkeypatch.syspath_prepend(tmp_path)
    script = "import assigned_settings as s\ns.N = {}\ndef compute_cost(): return s.N"
    assert hash_script(script.format(3)) != hash_script(script.format(7))


def test_compute_source_digest_upgraded_library_changes_digest(monkeypatch):
    script = "import numpy\ndef compute_cost(): return numpy.pi"
    original = hash_script(script)
    monkeypatch.setattr("algofit.runs.user_code.dependencies._read_version", lambda name: "99")
    assert hash_script(script) != original


VOLATILE_SCRIPT = """
import abc, dataclasses, enum, functools, logging, pickle, random, re, sys, threading
from os import environ
from random import shuffle
import numpy as np
from algofit.runs.user_code.hashes import compute_source_digest

class Kind(enum.Enum):
    A = 1
@dataclasses.dataclass(frozen=True)
class Point(abc.ABC):
    x: int = 1
@functools.cache
def get(n): return n
VALUES = [set("abcdef"), threading.Lock(), random.Random(), np.random.default_rng(), object(),
          logging.getLogger("a"), re.compile("a"), sys.stdout, environ, shuffle, Kind.A, Point()]
def compute_cost(x): return x in {"p", "q", "r"}, VALUES, get(1), np.sin
print(compute_source_digest(compute_cost))
compute_cost(1), pickle.dumps(Point()), repr(Point()), Point() == Point(), Point.__annotations__
print(compute_source_digest(compute_cost))
"""


def test_compute_source_digest_unchanged_code_is_stable_across_processes():
    command = [sys.executable, "-c", VOLATILE_SCRIPT]
    environments = (os.environ | {"PYTHONHASHSEED": seed} for seed in "12")
    output = b"".join(
        subprocess.check_output(command, env=environment) for environment in environments
    )
    assert len(set(output.split())) == 1


def test_compute_program_digest_covers_script_after_flags_but_not_output(tmp_path):
    words, digests = ["sh", "-e", "run.sh", "out.log", "{instance}"], []
    for script, output in [("a", "1"), ("a", "2"), ("b", "2")]:
        (tmp_path / "run.sh").write_text(script)
        (tmp_path / "out.log").write_text(output)
        digests.append(compute_program_digest(words, tmp_path))
    assert digests[0] == digests[1] != digests[2]


def test_find_named_paths_finds_flag_values_choices_and_imports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = {"main.py", "helper.py", "a b.cfg", "c.cfg", "d.cfg", "e.cfg", "f.cfg"}
    for name in [*expected, "unused.py"]:
        Path(name).write_text("import helper")
    words = ["missing", "python main.py {instance}", "--in=a b.cfg", "-Ic.cfg", "d.cfg,@e.cfg"]
    paths = find_named_paths([*words, "--log=/dev/stdout"], Space(Choice("file", ("f.cfg",), "")))
    assert {str(path) for path in paths if path.is_file()} == expected


def hash_script_file(text, path):
    path.write_text(text)
    linecache.clearcache()
    namespace = {"__name__": "__main__"}
    exec(compile(text, str(path), "exec"), namespace)
    return compute_portable_digest(namespace["compute_cost"])


@pytest.mark.parametrize("name", sorted(SCRIPTS.keys() - {"dispatch"}))
def test_portable_digest_changed_dependency_changes_digest(name, tmp_path):
    original, changed = (SCRIPTS[name].replace("VALUE", value) for value in "37")
    texts = original, f"# A comment\nBUDGET = 60\n{original}", changed
    digests = [hash_script_file(text, tmp_path / "script.py") for text in texts]
    assert digests[0] == digests[1] != digests[2]


PORTABLE_SCRIPT = """
import dataclasses, enum, functools, logging
import numpy as np
class Kind(enum.Enum):
    A = 1
@dataclasses.dataclass(frozen=True)
class Point:
    x: int = 1
    def get_norm(self): return abs(self.x)
@functools.cache
def get(n): return f"{n!r:>3}"
VALUES = [np.arange(3), logging.getLogger("a"), Kind.A, Point(), np.sin, range(4)]
def compute_cost(x):
    import scipy
    return VALUES, get(1), np.pi
"""


def test_portable_digest_any_release_equals_stored_value(tmp_path):
    # Stored online tuners contain this hash, so the expected value must never be updated.
    assert hash_script_file(PORTABLE_SCRIPT, tmp_path / "script.py") == "14c6c0610183518c61ed"


def test_compute_source_digest_incremented_call_counter_keeps_digest():
    script = "N = {}\ndef compute_cost():\n global N\n N += 1"
    assert hash_script(script.format(0)) == hash_script(script.format(5))


def test_compute_program_digest_portable_ignores_upgraded_interpreter(tmp_path):
    digests = []
    for interpreter, script in [("old", "a"), ("new", "a"), ("new", "b")]:
        (tmp_path / "python3").write_text(interpreter)
        (tmp_path / "run.py").write_text(script)
        digests.append(compute_program_digest(["./python3", "run.py"], tmp_path, is_portable=True))
    assert digests[0] == digests[1] != digests[2]
