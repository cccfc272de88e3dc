"""MkDocs hooks that make the home page from the README, and the reference from the code."""

import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files
from pygments.formatters import HtmlFormatter

import algofit
from algofit.cli.app import _build_app
from algofit.core.parameters import Parameter
from algofit.core.registry import get_family_options, list_family_names, make_family
from algofit.runs.capabilities import get_capabilities

_STYLE = """
.wy-nav-content { max-width: 60rem }
.rst-content table.docutils td, .rst-content table.docutils th { white-space: normal }
.rst-content code { color: inherit; font-size: 85% }
.rst-content td:first-child code { white-space: nowrap }
.rst-content pre code { border: 0; padding: 0; font-size: inherit }
"""
# Private members, and the members of Fit that only the pipeline uses.
_INTERNAL_MEMBER_PATTERN = "^_|^(get_unchecked_family|test_usage|bind_algorithm|write_artifacts)$"
_PROTOCOL_MODULES = [
    "core.family",
    "core.problem",
    "pieces.sweep",
    "pieces.optimum",
    "networks.samples",
    "networks.selector",
    "networks.trainable",
]


def on_files(files: Files, config: Any) -> Files:
    """Add the generated pages."""
    pages = {
        "index.md": [_read_readme()],
        "reference/flags.md": _generate_flags_page(),
        "reference/families.md": _generate_families_page(),
        "reference/python.md": _generate_api_page(),
        "reference/protocols.md": _generate_protocols_page(),
        "style.css": [_STYLE, HtmlFormatter().get_style_defs(".highlight")],
    }
    for name, parts in pages.items():
        files.append(File.generated(config, name, content="\n\n".join(parts)))
    return files


def on_page_content(html: str, **_: Any) -> str:
    """Show a docstring's Sphinx role, such as ``:func:``, as the plain name."""
    return re.sub(r":(?:func|meth|class|attr|mod):<code>(?:~[\w.]+\.)?", "<code>", html)


class SharedEntries(griffe.Extension):
    """Keep ``test, split`` as one entry. Griffe repeats it, with the first name's type."""

    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        for section in obj.docstring.parsed if obj.docstring else ():
            if section.kind in ("parameters", "attributes"):
                section.value = [
                    griffe.DocstringParameter(", ".join(e.name for e in entries), description=text)
                    for text, entries in groupby(section.value, lambda entry: entry.description)
                ]


def _read_readme() -> str:
    return (Path(__file__).parents[1] / "README.md").read_text().replace("](docs/", "](")


def _generate_flags_page() -> Iterator[str]:
    yield "# Flags"
    yield "What `--help` prints. [Each family](families.md) adds its own options."
    app = _build_app([])
    for name in (name for name in app if not name.startswith("-")):
        yield f"## `algofit {name}`"
        yield _get_summary_line(app[name].default_command)
        yield _format_flag_table(_list_arguments([name]))


def _generate_families_page() -> Iterator[str]:
    yield "# Families and policies"
    yield (
        "An option is a flag, or a Python argument. `--set` and `--fix` take a parameter. "
        "These are the parameters under the default options; options and instances may add others."
    )
    for name in list_family_names():
        family = make_family(name)
        command = get_capabilities(family).fit_command
        yield f"## `{name}`"
        yield _get_summary_line(family)
        yield f"For `algofit {command}`. It reads {family.problem.formats}."
        if family.demo:
            yield f"The metric is `{family.metric.name}`, to {family.metric.direction}."
        family_options = get_family_options(family)
        if options := [
            a for a in _list_arguments([command, name]) if a.keys and a.keys[-1] in family_options
        ]:
            yield _format_flag_table(options)
        if family.demo and (
            rows := [_format_parameter_row(parameter) for parameter in family.space]
        ):
            yield _format_table(["parameter", "values", "default", "meaning"], rows)


def _generate_api_page() -> Iterator[str]:
    yield "# Python"
    yield "These are names in `algofit`, apart from `algofit.testing.check_family`."
    for name in sorted(algofit.__all__, key=lambda name: (name[0].isupper(), name)):
        yield f"::: algofit.{name}\n    options: {{filters: ['!{_INTERNAL_MEMBER_PATTERN}']}}"
    yield "::: algofit.testing.check_family"


def _generate_protocols_page() -> Iterator[str]:
    yield "# Protocols"
    yield "What [a plug-in](../plugins.md) may implement. They may change between releases."
    for module in (import_module(f"algofit.{name}") for name in _PROTOCOL_MODULES):
        yield f"## `{module.__name__}`"
        for name, value in vars(module).items():
            if getattr(value, "_is_protocol", False) and value.__module__ == module.__name__:
                yield f"::: {module.__name__}.{name}\n    options: {{heading_level: 3}}"


def _list_arguments(argv: Sequence[str]) -> list[Any]:
    arguments = _build_app(argv)[argv[0]].assemble_argument_collection(parse_docstring=True)
    return [argument for argument in arguments if argument.show]


def _format_flag_table(arguments: Iterable[Any]) -> str:
    rows = []
    for argument in arguments:
        about = _escape_markdown(argument.parameter.help or "")
        default = argument.field_info.default
        if choices := argument.get_choices():
            about += f" One of {_format_code_list(choices)}."
        if default and isinstance(default, str | int | float) and "Default" not in about:
            about += f" Default: `{default}`."
        rows.append([f"`{argument.name}`", about])
    return _format_table(["argument", "meaning"], rows)


def _format_parameter_row(parameter: Parameter) -> list[str]:
    values = parameter.describe_values(lambda value: f"`{value}`")
    return [
        f"`{parameter.name}`",
        values,
        f"`{parameter.default}`",
        _escape_markdown(parameter.about),
    ]


def _get_summary_line(documented: object) -> str:
    return _escape_markdown((documented.__doc__ or "").partition("\n")[0])


def _escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown's special characters escaped."""
    return re.sub(r"([*_|\\])", r"\\\1", " ".join(text.split()))


def _format_code_list(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def _format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
