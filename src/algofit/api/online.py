"""``algofit.online``."""

import os
from collections.abc import Mapping
from typing import Any

from algofit.core.durations import Duration
from algofit.core.family import Family
from algofit.core.progress import Progress
from algofit.core.space import Value
from algofit.jobs.sources import Sources
from algofit.online_tuning.creation import TunerArguments, create_tuner
from algofit.online_tuning.learner import Feedback
from algofit.online_tuning.tuner import Tuner


def online(
    family: str | Family | None = None,
    instances: Sources | None = None,
    *,
    feedback: Feedback | None = None,
    forget: bool = False,
    audit: bool | None = None,
    space: Any = None,
    range: Mapping[str, tuple[float, float]] | None = None,
    baseline: str | os.PathLike[str] | None = None,
    set: Mapping[str, Value] | None = None,
    fix: Mapping[str, Value] | None = None,
    time_limit: Duration | None = None,
    cluster: Any = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Tuner:
    """Return a tuner that updates its configuration after each instance.

    The other arguments are those of :func:`tune`.

    Parameters
    ----------
    family
        As in :func:`tune`. If None, pass `space` and optionally ``maximize=True``, and run the
        algorithm yourself.
    instances
        Instances to replay immediately, in order. Those whose content `out` has seen are skipped.
    feedback
        What each round reveals: the full landscape, the piece that contains the chosen value, or
        only its score. By default, the most informative that the family supports.
    forget
        Discount old rounds, to track an optimum that drifts.
    audit
        Also score other configurations, to compute the regret. By default enabled under full
        feedback, if there are `instances`, and if every earlier round was audited.
    range
        Narrower bounds for real parameters, by name.
    out
        The output directory, where the tuner saves checkpoints and from which it resumes.
    """
    arguments = TunerArguments(
        feedback=feedback,
        forget=forget,
        audit=audit,
        space=space,
        range=range or {},
        baseline=os.fspath(baseline) if baseline else None,
        set=set or {},
        fix=fix or {},
        time_limit=time_limit,
        cluster=cluster,
        seed=seed,
        out=out,
        progress=progress or Progress(),
        options=options,
    )
    return create_tuner(family, instances, arguments)
