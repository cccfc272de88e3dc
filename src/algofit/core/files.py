"""Finding and reading input files."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from compression import zstd
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from algofit.core.errors import InputError
from algofit.core.instances import make_natural_sort_key

MAX_FILE_BYTES = 2**30
"""The size limit of one file, once decompressed."""

MALFORMED_DATA_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)
"""The exceptions that arise from processing JSON or YAML with an unexpected structure."""

_BLOCK_BYTES = 2**20
_OPENERS: dict[str, Callable[..., IO[Any]]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
_NON_INSTANCE_STEMS = {
    *("readme", "license", "licence", "copying", "sources", "makefile", "thumbs", "desktop"),
    *("optima", "best_known", "best-known", "checksums", "md5sums", "sha256sums"),
}


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path`, ignoring a compression suffix such as ``.gz``."""
    return _strip_compression_suffix(path).suffix.lower()


def get_base_name(path: Path) -> str:
    """Return the file name of `path` without its format suffix and compression suffix."""
    return _strip_compression_suffix(path).stem


def _strip_compression_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


def read_bytes(path: Path) -> bytes:
    """Return the decompressed content of `path`, or raise :class:`InputError`."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            # A single read of MAX_FILE_BYTES would allocate that much, and exceed a cluster's
            # ulimit.
            blocks = list(
                islice(
                    iter(lambda: file.read(_BLOCK_BYTES), b""), MAX_FILE_BYTES // _BLOCK_BYTES + 1
                )
            )
    except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        cause = getattr(error, "strerror", None) or error
        hint = "check the path" if isinstance(error, FileNotFoundError) else "repair or remove it"
        raise InputError(f"{path}: cannot be read ({cause}); {hint}") from None
    if sum(map(len, blocks)) > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 GiB; use smaller instances")
    return b"".join(blocks)


def read_text(path: Path) -> str:
    """Return the decompressed content of `path`, decoded as UTF-8."""
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from None


def format_error_cause(error: Exception) -> str:
    """Return the message of a library's `error` as one truncated line."""
    return " ".join(str(error).split())[:150]


def read_numpy(path: Path) -> dict[str, np.ndarray]:
    """Return the arrays of a ``.npz`` file by name, or that of a ``.npy`` file under ""."""
    content = io.BytesIO(read_bytes(path))
    try:
        return load_arrays(content)
    except ValueError:
        hint = "save arrays of numbers, of at most 1 GiB, with numpy.save or numpy.savez"
        raise InputError(f"{path}: not a complete NumPy array without objects; {hint}") from None


def load_arrays(file: IO[bytes]) -> dict[str, np.ndarray]:
    """Return the arrays in the open NumPy `file`, or raise ValueError. Nothing is unpickled."""
    try:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        with loaded:
            expansion_bytes = sum(
                part.file_size - part.compress_size for part in loaded.zip.infolist()
            )
            if expansion_bytes > MAX_FILE_BYTES:
                raise ValueError("too large")
            return {name: np.asarray(array) for name, array in loaded.items()}
    except Exception as error:  # a corrupt file raises any error of zipfile, zlib, tokenize or ast
        raise ValueError(str(error)) from None


def find_files(
    source: str | Path, is_instance_file: Callable[[Path], bool]
) -> tuple[list[Path], list[Path]]:
    """Return the instance files and the skipped files of `source`.

    `source` is a file, a directory, which is searched recursively, or ``@FILE`` for a list of them.
    `is_instance_file` filters only the files that are found in a directory.
    """
    if isinstance(source, str) and source.startswith("@"):
        list_path = Path(source[1:])
        names = [line.strip() for line in read_text(list_path).splitlines()]
        candidates = [(list_path.parent / name, Path(name)) for name in names if name]
        # A line that starts with "#" is a comment, unless it names an existing file.
        candidates = [
            (list_relative, cwd_relative)
            for list_relative, cwd_relative in candidates
            if str(cwd_relative)[0] != "#" or list_relative.exists() or cwd_relative.exists()
        ]
        results = [
            find_files(list_relative if list_relative.exists() else cwd_relative, is_instance_file)
            for list_relative, cwd_relative in candidates
        ]
        return (
            [path for paths, _ in results for path in paths],
            [path for _, paths in results for path in paths],
        )

    if not (path := Path(source)).exists():
        raise InputError(f"{path}: no such file or directory; check the path")
    if not path.is_dir():
        return [path], []
    files: list[Path] = []
    skipped_files: list[Path] = []
    ancestors = set[Path]()  # a symbolic link may point to an ancestor

    def scan_directory(directory: Path) -> None:
        ancestors.add(directory.resolve())
        for entry in sorted(
            directory.iterdir(), key=lambda entry: make_natural_sort_key(entry.name)
        ):
            name = entry.name.lower()
            is_ignored = (
                name.startswith((".", "~$")) or name.partition(".")[0] in _NON_INSTANCE_STEMS
            )
            if is_ignored or _is_fit_directory(entry) or entry.is_fifo():
                skipped_files.append(entry)
            elif not entry.is_dir():
                (files if is_instance_file(entry) else skipped_files).append(entry)
            elif entry.resolve() not in ancestors:
                scan_directory(entry)
        ancestors.remove(directory.resolve())

    try:
        scan_directory(path)
    except OSError as error:
        hint = "grant read permission, or move it out of the instance directory"
        raise InputError(f"{error.filename}: cannot be read ({error.strerror}); {hint}") from None
    return files, skipped_files


def _is_fit_directory(entry: Path) -> bool:
    return entry.is_dir() and any((entry / name).exists() for name in ("runs.jsonl", "job.json"))
