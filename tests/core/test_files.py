import errno
import gzip
import io
import os
import shutil
from compression import zstd
from contextlib import suppress
from itertools import count

import numpy as np
import pytest

from algofit.core.durations import parse_duration
from algofit.core.errors import AlgofitError, InputError
from algofit.core.files import find_files, get_base_name, get_format_suffix, read_numpy, read_text
from algofit.storage.directory import lock_directory, read_record, write_files


def is_lp(path):
    return path.suffix == ".lp"


def test_find_files_directory_recurses_and_reports_skipped_files(tmp_path):
    (tmp_path / "more").mkdir()
    for name in ("a10.lp", "a9.lp", "more/b.lp", "README.lp", ".DS_Store", "notes.md"):
        (tmp_path / name).touch()
    files, skipped_files = find_files(tmp_path, is_lp)
    assert [path.name for path in files] == ["a9.lp", "a10.lp", "b.lp"]
    assert {path.name for path in skipped_files} == {"README.lp", ".DS_Store", "notes.md"}


def test_find_files_symlink_cycle_and_pipe_are_skipped(tmp_path):
    (tmp_path / "a.lp").touch()
    (tmp_path / "again").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.lp")
    assert find_files(tmp_path, is_lp) == ([tmp_path / "a.lp"], [tmp_path / "pipe.lp"])


def test_read_file_over_size_limit_raises_input_error(tmp_path, monkeypatch):
    monkeypatch.setattr("algofit.core.files.MAX_FILE_BYTES", 2**21)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b" " * 2**21))
    assert len(read_text(tmp_path / "a.gz")) == 2**21
    (tmp_path / "a.gz").write_bytes(gzip.compress(b" " * (2**21 + 1)))
    np.savez_compressed(tmp_path / "a.npz", np.zeros(2**19))
    with pytest.raises(InputError, match="larger than the limit"):
        read_text(tmp_path / "a.gz")
    with pytest.raises(InputError, match="at most 1 GiB"):
        read_numpy(tmp_path / "a.npz")


def read_with_each_byte_changed(content, path):
    """Return the arrays that `read_numpy` gives, by the index of the changed byte."""
    loaded = {}
    for index, byte in enumerate(content):
        path.write_bytes(content[:index] + bytes([byte ^ 9]) + content[index + 1 :])
        with suppress(InputError):
            loaded[index] = {name: array.tolist() for name, array in read_numpy(path).items()}
    return loaded


def test_read_numpy_changed_npy_byte_loads_only_if_in_data(tmp_path):
    np.save(buffer := io.BytesIO(), expected := np.eye(2))
    content = buffer.getvalue()
    loaded = read_with_each_byte_changed(content, tmp_path / "a")
    assert list(loaded) == list(range(len(content) - expected.nbytes, len(content)))
    assert all(np.count_nonzero(arrays[""] != expected) == 1 for arrays in loaded.values())


def test_read_numpy_changed_npz_byte_raises_or_returns_original(tmp_path):
    np.savez_compressed(buffer := io.BytesIO(), x=np.eye(2))
    loaded = read_with_each_byte_changed(buffer.getvalue(), tmp_path / "a")
    assert 0 < len(loaded) < len(buffer.getvalue()) / 2  # such as the bytes of a timestamp
    assert all(arrays == {"x": [[1, 0], [0, 1]]} for arrays in loaded.values())


OLD, NEW = (
    dict.fromkeys(("model.npz", "fit.json", "a.set"), content) for content in ("old", "new")
)


@pytest.mark.parametrize("is_kill", [False, True])
@pytest.mark.parametrize("step", range(11))
def test_write_files_failure_leaves_all_old_or_all_new_files(step, is_kill, tmp_path, monkeypatch):
    directory, killed_copy, calls = tmp_path / "fit", tmp_path / "left", count()
    with lock_directory(directory, {}):
        write_files(directory, OLD)

    def inject_failure(call):
        def call_or_fail(*arguments, **options):
            if next(calls) == step:
                shutil.copytree(directory, killed_copy)  # the state after a kill, with no cleanup
                raise OSError(errno.ENOSPC, "No space left on device")
            return call(*arguments, **options)

        return call_or_fail

    with monkeypatch.context() as patch:
        for name in ("fsync", "rename", "replace", "rmdir"):
            patch.setattr(os, name, inject_failure(getattr(os, name)))
        with pytest.raises(AlgofitError, match="No space left"):
            write_files(directory, NEW)
    directory = killed_copy if is_kill else directory
    with suppress(InputError):
        read_record(directory)
    assert {name: (directory / name).read_text() for name in OLD} in (OLD, NEW)
    with lock_directory(directory, {}):
        write_files(directory, NEW)
    assert {path.name for path in directory.iterdir()} == {*NEW, "job.json"}


def test_find_files_list_resolves_paths_relative_to_list_file(tmp_path):
    (tmp_path / "a b.lp").touch()
    (tmp_path / "list.txt").write_bytes(b"\xef\xbb\xbf# tonight\r\n\r\na b.lp\r\n")
    assert find_files(f"@{tmp_path}/list.txt", is_lp) == ([tmp_path / "a b.lp"], [])


def test_read_text_zst_file_decompresses_or_raises(tmp_path):
    path = tmp_path / "a.lp.zst"
    path.write_bytes(zstd.compress(b"text"))
    assert (read_text(path), get_base_name(path), get_format_suffix(path)) == ("text", "a", ".lp")
    path.write_bytes(b"not compressed")
    with pytest.raises(InputError, match=r"a\.lp\.zst: cannot be read"):
        read_text(path)


def test_read_text_truncated_archive_raises_input_error(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"text" * 100)[:-9])
    with pytest.raises(InputError, match=r"a\.gz: cannot be read"):
        read_text(tmp_path / "a.gz")


@pytest.mark.parametrize(
    ("text", "seconds"), [("10m", 600), ("1h 30M", 5400), (2.5, 2.5), ("90", 90), (".5s", 0.5)]
)
def test_parse_duration_valid_text_returns_seconds(text, seconds):
    assert parse_duration(text, "budget") == seconds


@pytest.mark.parametrize("text", ["", "soon", "-1", 0, "nan", "10 parsecs"])
def test_parse_duration_invalid_text_raises_input_error(text):
    with pytest.raises(InputError, match=r"`budget=.*` is not"):
        parse_duration(text, "budget")
