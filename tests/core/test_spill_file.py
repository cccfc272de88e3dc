import gc
import tempfile

import pytest

import algofit
from algofit.core import spill_file
from algofit.core.instances import assign_groups
from algofit.core.registry import make_family
from algofit.jobs.sources import read_instances


@pytest.fixture
def knapsacks(tmp_path):
    return algofit.generate("knapsack", tmp_path, count=12, size=60)


def remove_allowance(monkeypatch):
    monkeypatch.setattr(spill_file, "MEMORY_ALLOWANCE_BYTES", -(2**40))


def read_family_instances(family, paths):
    return read_instances(make_family(family).problem, paths, algofit.Progress())


def is_in_memory(instance):
    return instance.data is instance.data


def test_read_instances_over_allowance_spills_data(knapsacks, monkeypatch):
    assert all(map(is_in_memory, read_family_instances("knapsack", knapsacks)))
    remove_allowance(monkeypatch)
    instances = assign_groups(read_family_instances("knapsack", knapsacks), "knapsack")
    gc.collect()
    assert not any(map(is_in_memory, instances[1:]))
    assert [data.digest for data in spill_file.get_instance_data(instances)] == [
        i.digest for i in instances
    ]


def test_tune_spilled_instances_return_same_fit(knapsacks, monkeypatch):
    in_memory = algofit.tune("knapsack", knapsacks, jobs=1)
    remove_allowance(monkeypatch)
    spilled = algofit.tune("knapsack", knapsacks, jobs=1)
    for part in ("parameters", "train", "certificate"):
        assert getattr(spilled, part) == getattr(in_memory, part)
    assert spilled.job.identity == in_memory.job.identity


def test_read_instances_shared_data_stays_in_memory(tmp_path, monkeypatch):
    remove_allowance(monkeypatch)
    paths = algofit.generate("map", tmp_path, count=2)
    assert all(map(is_in_memory, read_family_instances("astar", paths)))


def test_read_instances_without_temporary_directory_stay_in_memory(
    knapsacks, tmp_path, monkeypatch
):
    remove_allowance(monkeypatch)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert all(map(is_in_memory, read_family_instances("knapsack", knapsacks)))
