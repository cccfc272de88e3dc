import subprocess
import sys
from importlib.metadata import version

import pytest

import algofit


def test_exports_resolve_to_objects_with_same_name():
    assert {"Choice", "Family", "Metric", "Real", "Space", "tune"} <= {*algofit.__all__}
    assert [getattr(algofit, name).__name__ for name in algofit.__all__] == algofit.__all__


def test_version_equals_installed_version():
    assert algofit.__version__ == version("algofit")


def test_unknown_attribute_raises():
    with pytest.raises(AttributeError, match="no attribute 'Spice'"):
        _ = algofit.Spice


def test_import_loads_no_submodule():
    code = "import sys, algofit; print([name for name in sys.modules if 'algofit.' in name])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
