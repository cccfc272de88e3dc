"""Code snippets that show how to use a fit."""

from shlex import quote

from algofit.core.family import Family
from algofit.core.registry import list_family_names
from algofit.runs.capabilities import get_capabilities
from algofit.storage.record import Record


def build_usage_snippets(record: Record, family: Family, directory: str) -> dict[str, str]:
    """Return snippets that use the fit in `directory`, by context, such as "Shell" or "Python"."""
    capabilities, family_snippets = get_capabilities(family), {}
    if capabilities.user_code is not None:
        if call := capabilities.user_code.call(record.parameters):
            family_snippets = {"Direct call": call}
    elif capabilities.create_clusterer:
        family_snippets = {
            "scikit-learn": f"algofit.load({directory!r}).clusterer().fit_predict(X)"
        }
    elif capabilities.exporting is not None:
        integer_configuration = None if record.keeps_baseline else record.search.whole
        family_snippets = capabilities.exporting.calls(
            record.parameters, integer_configuration, directory
        )
    elif capabilities.native is not None:
        family_snippets = capabilities.native.usage(directory)
    code_references = list_code_references(family)
    example_input = capabilities.example_row or "path"
    argument = (
        f", code={code_references[0] if len(code_references) == 1 else code_references!r}"
        if code_references
        else ""
    )
    fit_path = f"./{directory}" if directory in list_family_names() else directory
    return family_snippets | {
        "Shell": f"algofit run {quote(fit_path)} FILE{format_code_flags(code_references)}",
        "Python": f"algofit.load({directory!r}{argument}).run({example_input})",
    }


def list_code_references(family: Family) -> list[str]:
    """Return the ``--code`` value for each piece of user code that `family` runs."""
    capabilities = get_capabilities(family)
    if capabilities.composite is not None:
        return capabilities.composite.codes()
    return [] if capabilities.user_code is None else [capabilities.user_code.code]


def format_code_flags(code_references: list[str]) -> str:
    """Return a ``--code`` flag for each of `code_references`, each preceded by a space."""
    return "".join(f" --code {quote(code)}" for code in code_references)
