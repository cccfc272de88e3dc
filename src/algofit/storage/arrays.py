"""Array files without pickled code: checkpoints, and a family's learned state."""

import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.family import Family, Weights
from algofit.core.files import MALFORMED_DATA_ERRORS, load_arrays
from algofit.runs.capabilities import get_capabilities
from algofit.storage.directory import write_files
from algofit.storage.learning import ImitationRound
from algofit.storage.record import Record

MODEL_FILE, NETWORKS_FILE, CHECKPOINT_FILE = "model.npz", "networks.npz", "checkpoint.npz"

# Stored for each round, because a job may resume before it has written a record.
_ROUND_FIELDS = ("samples", "accuracy")


def pack_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    """Return the content of an ``.npz`` file with `arrays`."""
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    return content.getvalue()


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write `arrays` to `path` atomically."""
    write_files(path.parent, {path.name: pack_arrays(arrays)})


def read_arrays[Result](
    path: Path, parse_arrays: Callable[[Mapping[str, np.ndarray]], Result]
) -> Result:
    """Apply `parse_arrays` to the arrays in `path`. If that fails, report the file as damaged."""
    try:
        with path.open("rb") as file:
            arrays = load_arrays(file)
        if any(not name or array.dtype.kind not in "biuf" for name, array in arrays.items()):
            raise ValueError("not named arrays of numbers")
        return parse_arrays(arrays)
    except InputError:
        raise
    except (OSError, *MALFORMED_DATA_ERRORS):
        raise InputError(
            f"{path}: {'damaged' if path.exists() else 'missing'}; restore it"
        ) from None


def get_family_arrays(family: Family) -> dict[str, NDArray[Any]]:
    """Return the learned arrays of `family`. A network's arrays are named ``NETWORK/NAME``."""
    capabilities = get_capabilities(family)
    if capabilities.learned is not None:
        networks = capabilities.learned.networks.items()
        return {
            f"{name}/{array_name}": array
            for name, network in networks
            for array_name, array in network.items()
        }
    return {} if capabilities.stateful is None else capabilities.stateful.arrays()


def restore_family_arrays(family: Family, arrays: Mapping[str, NDArray[Any]]) -> Family:
    """Return `family` with `arrays` from :func:`get_family_arrays`.

    Raise ValueError or LookupError if they do not match it.
    """
    capabilities = get_capabilities(family)
    if capabilities.learned is not None:
        return capabilities.learned.with_networks(_group_by_network(arrays))
    if capabilities.stateful is not None:
        return cast(Family, capabilities.stateful.with_arrays(arrays))
    return family


def pack_learned_state(family: Family, rounds: Sequence[ImitationRound]) -> dict[str, bytes]:
    """Return ``{file name: content}`` for the learned state of `family`, or {} if it has none."""
    capabilities = get_capabilities(family)
    round_arrays = {
        f"{r.name}/{field}": np.asarray(getattr(r, field))
        for r in rounds
        for field in _ROUND_FIELDS
    }
    arrays = get_family_arrays(family) | round_arrays
    if not arrays and capabilities.stateful is None:
        return {}
    return {MODEL_FILE if capabilities.learned is None else NETWORKS_FILE: pack_arrays(arrays)}


def read_learned_state(directory: Path, family: Family) -> tuple[Family, list[ImitationRound]]:
    """Return `family` with the state stored in `directory`, and its networks' training rounds."""
    if (learned := get_capabilities(family).learned) is None:
        path = directory / MODEL_FILE
        return read_arrays(path, lambda arrays: restore_family_arrays(family, arrays)), []

    def restore_networks(arrays: Mapping[str, np.ndarray]) -> tuple[Family, list[ImitationRound]]:
        networks = _group_by_network(arrays)
        rounds = [
            ImitationRound(
                name=name, **{field: network.pop(field).item() for field in _ROUND_FIELDS}
            )
            for name, network in networks.items()
        ]
        networks = {name: network for name, network in networks.items() if network}
        _require_one_architecture(list(networks.values()))
        return learned.with_networks(networks), rounds

    return read_arrays(directory / NETWORKS_FILE, restore_networks)


def restore_family(directory: Path, record: Record, family: Family) -> Family:
    """Return `family` with the learned state of `record`, whose file a finished job must have."""
    expects_file = get_capabilities(family).stateful is not None and (
        not record.job.interrupted or (directory / MODEL_FILE).exists()
    )
    if not (record.has_learned or (expects_file and read_arrays(directory / MODEL_FILE, len))):
        return family
    family, rounds = read_learned_state(directory, family)
    if record.learning and [r.name for r in rounds] != [r.name for r in record.learning.rounds]:
        raise InputError(f"{directory / NETWORKS_FILE}: does not belong to this fit", "restore it")
    return family


def _group_by_network(arrays: Mapping[str, NDArray[Any]]) -> dict[str, dict[str, NDArray[Any]]]:
    """Return `arrays`, whose keys are ``NETWORK/NAME``, by network and then by name."""
    networks: dict[str, dict[str, NDArray[Any]]] = {}
    for key, array in arrays.items():
        network_name, array_name = key.split("/")
        networks.setdefault(network_name, {})[array_name] = array
    return networks


def _require_one_architecture(networks: Sequence[Weights]) -> None:
    """Raise ValueError unless `networks` have finite, non-empty weights of the same shapes."""
    shapes = [{name: array.shape for name, array in network.items()} for network in networks]
    arrays = [array for network in networks for array in network.values()]
    are_usable = all(array.size and np.isfinite(array).all() for array in arrays)
    if not are_usable or any(network_shapes != shapes[0] for network_shapes in shapes):
        raise ValueError("the networks' weights are empty, not finite, or of different shapes")
