"""``algofit list`` and ``algofit generate``."""

import json as json_module
from typing import Any

import algofit
from algofit.report.text import format_table


def list_catalog(*, json: bool = False) -> None:
    """List the families, the policies and the generators.

    Parameters
    ----------
    json
        Print JSON, with each family's options and parameters.
    """
    from algofit.api.generate import collect_generators
    from algofit.core.registry import list_family_names

    families = {name: _describe_family(name) for name in list_family_names()}
    kinds = {
        kind: {"size": source.size, "counts": source.counts}
        for kind, source in collect_generators().items()
    }
    if json:
        print(json_module.dumps({"families": families, "generators": kinds}, indent=1))
        return
    for command, heading in (
        ("tune", "Families, for 'algofit tune FAMILY PATH...':"),
        ("select", "\nSelectors, which 'algofit select' makes:"),
        ("learn", "\nPolicies, for 'algofit learn POLICY PATH...':"),
    ):
        rows = [
            row
            for name, family in families.items()
            for row in [(name, family["about"]), ("", f"Reads {family['formats']}.")]
            if family["command"] == command
        ]
        print(f"{heading}\n{format_table(rows)}")
    print("\nGenerators, for 'algofit generate KIND DIRECTORY', with their default --size:")
    print(
        format_table(
            [(kind, f"{default['size']} {default['counts']}") for kind, default in kinds.items()]
        )
    )


def _describe_family(name: str) -> dict[str, Any]:
    from dataclasses import asdict

    from algofit.core.registry import get_family_options, make_family
    from algofit.runs.capabilities import get_capabilities

    family = make_family(name)
    return {
        "about": (family.__doc__ or "").partition("\n")[0],
        "command": get_capabilities(family).fit_command,
        "formats": family.problem.formats,
        "metric": asdict(family.metric) if family.demo else None,
        "options": get_family_options(family),
        "parameters": [asdict(parameter) for parameter in family.space],
    }


def generate(
    kind: str, folder: str, /, *, count: int = 100, size: int | None = None, seed: int = 0
) -> None:
    """Write random instances to a directory.

    Parameters
    ----------
    kind
        A generator from 'algofit list'.
    folder
        The output directory.
    count
        The number of instances. Default: 100.
    size
        The instance size. 'algofit list' shows its unit and its default.
    seed
        The random seed. Default: 0.
    """
    paths = algofit.generate(kind, folder, count=count, size=size, seed=seed)
    print(f"Wrote {len(paths):,} instances to {paths[0].parent}")
