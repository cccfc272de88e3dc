"""The trainer and the budget allocation of each network architecture."""

from algofit.families.mip.branching import mlp
from algofit.learning.imitation import ImitationTrainer, NetworkKind
from algofit.learning.training import require_torch


def get_network_kind(name: str) -> NetworkKind:
    """Return the training setup of architecture `name`, or raise if it needs a missing PyTorch."""
    if name == "mlp":
        return NetworkKind(
            lambda: mlp.train_mlp,
            tuning_fraction=0.4,
            collection_fraction=0.05,
            training_fraction=0.01,
            samples_per_round=1000,
        )
    require_torch(f"`model={name}`")
    return NetworkKind(
        _load_gcnn_trainer,
        tuning_fraction=0.2,
        collection_fraction=0.1,
        training_fraction=0.1,
        samples_per_round=50_000,
    )


def _load_gcnn_trainer() -> ImitationTrainer:
    from algofit.families.mip.branching.gcnn_trainer import train_gcnn

    return train_gcnn
