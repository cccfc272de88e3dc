"""The public :class:`Fit` class, and loading a fit from its directory."""

import os
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr

from algofit.core.durations import Duration
from algofit.core.errors import InputError
from algofit.core.family import (
    Family,
)
from algofit.core.outcome import Outcome
from algofit.core.progress import CompilationNotice, Progress
from algofit.core.registry import make_family
from algofit.jobs.arguments import resolve_family, to_code_list
from algofit.jobs.sources import read_instances
from algofit.report.summary import render_summary
from algofit.report.usage import build_usage_snippets, format_code_flags, list_code_references
from algofit.runs.capabilities import get_capabilities
from algofit.runs.dispatch import Workers, run_on_instances
from algofit.runs.log import LogEntry, read_entries
from algofit.storage.arrays import pack_learned_state, restore_family
from algofit.storage.directory import (
    LOG_FILE,
    RECORD_FILE,
    REPORT_FILE,
    TestUsage,
    lock_directory,
    read_record,
    write_files,
)
from algofit.storage.record import Record


class Fit(Record):
    """A family with fitted parameters, ready to run, and its certificate.

    Its attributes are the entries of ``fit.json``.
    """

    _algorithm: Family | None = PrivateAttr(None)
    _is_code_trusted: bool = PrivateAttr(False)
    _runs: list[LogEntry] | None = PrivateAttr(None)
    _directory: Path | None = PrivateAttr(None)
    _later_looks: dict[str, int] = PrivateAttr(default_factory=dict)

    @property
    def algorithm(self) -> Family:
        """The runnable family object. Raises :class:`InputError` if its code is not trusted."""
        family = self.get_unchecked_family()
        capabilities = get_capabilities(family)
        untrusted_codes = (
            capabilities.composite.codes(unnamed=True) if capabilities.composite else []
        )
        if untrusted_codes or (capabilities.user_code and not self._is_code_trusted):
            flags = format_code_flags(untrusted_codes or list_code_references(family))
            raise InputError(
                "this fit runs code only when you name it again; if you trust it, add"
                f"{flags}, or code= to algofit.load"
            )
        return family

    def get_unchecked_family(self) -> Family:
        """Return the family for inspection only: any user code in it may be untrusted."""
        if self._algorithm is None:
            family = make_family(self.family, self.options)
            if self.space and (user_code := get_capabilities(family).user_code):
                family = user_code.with_space(self.space.to_space())
            self._algorithm = (
                restore_family(self._directory, self, family) if self._directory else family
            )
        return self._algorithm

    @property
    def folder(self) -> Path | None:
        """The directory that the fit was last saved to or loaded from, if any."""
        return self._directory

    @property
    def runs(self) -> list[LogEntry]:
        """The run log."""
        if self._runs is None:
            self._runs = read_entries(self._directory / LOG_FILE) if self._directory else []
        return self._runs

    def bind_algorithm(self, algorithm: Family) -> Self:
        """Make this fit run the trusted `algorithm`, which need not be registered; return self."""
        self._algorithm, self._is_code_trusted = algorithm, True
        return self

    @property
    def test_usage(self) -> TestUsage:
        """How often each held-out group was tested: ``looks``, plus later ``evaluate`` calls."""
        return TestUsage(self.looks, self._later_looks, self._directory)

    def run(self, instance: Any, *, time_limit: Duration | None = None, seed: int = 0) -> Outcome:
        """Run the fitted algorithm on one `instance`, a path or an object; return the outcome."""
        instances = read_instances(self.algorithm.problem, [instance], Progress())
        if len(instances) > 1:
            raise InputError(
                f"{instance} contains {len(instances)} instances; use algofit.run for several"
            )
        with CompilationNotice(Progress()):
            (outcome,) = run_on_instances(
                self.algorithm, self.parameters, instances, time_limit, Workers(1), seed
            )
        return outcome

    def attach(self, solver: Any) -> None:
        """Apply this fit to `solver`, a model object such as a ``pyscipopt.Model``.

        Sets the parameters that the fit changes, and adds the learned rule if there is one.
        """
        if not (attach_solver := get_capabilities(self.algorithm).attach_solver):
            raise InputError(f"{self.family} has no solver to attach to; use the fit's run method")
        attach_solver(solver, self.parameters)

    def get_solver_options(self) -> dict[str, Any]:
        """Return the exported configuration as the solver's native parameters.

        Pass them to the solver's own interface, such as ``pyscipopt.Model.setParams``.
        """
        get_options = get_capabilities(self.get_unchecked_family()).get_solver_options
        if get_options is None:
            raise InputError(f"family {self.family!r} is not a solver; use fit.parameters")
        return dict(get_options(self.exported_configuration))

    def clusterer(self, **parameters: Any) -> Any:
        """Return a scikit-learn clusterer with estimator `parameters`, such as ``n_clusters``."""
        if not (create_clusterer := get_capabilities(self.algorithm).create_clusterer):
            raise InputError(f"{self.family} does not cluster; use the fit's run method")
        return create_clusterer(self.parameters).set_params(**parameters)

    def exports(self) -> dict[str, str]:
        """Return the text of each exported file, such as a solver's settings file, by file name."""
        capabilities = get_capabilities(self.get_unchecked_family())
        if capabilities.exporting:
            return capabilities.exporting.files(self.parameters)
        return (
            capabilities.native.exports(self.exported_configuration) if capabilities.native else {}
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the fit to the directory `folder`, which must be new, empty or from this job."""
        with lock_directory(Path(folder), self.job.identity):
            logged_runs = read_entries(Path(folder) / LOG_FILE)
            if logged_runs != self.runs[: len(logged_runs)]:
                raise InputError(
                    f"{folder}: contains other runs of this job", "use another directory"
                )
            write_files(
                Path(folder), {LOG_FILE: "".join(entry.to_json_line() for entry in self.runs)}
            )
            looks = self.test_usage.read_counts()
            self.write_artifacts(Path(folder))
            self.test_usage.add_counts(looks)

    def write_artifacts(self, directory: Path) -> None:
        """Write every file except the run log to `directory`, which the caller must have locked."""
        from algofit.report.page import render_page

        files = pack_learned_state(
            self.get_unchecked_family(), self.learning.rounds if self.learning else []
        )
        exports = self.exports()
        report = render_page(self, self.usage(directory.resolve().name), exports)
        write_files(
            directory, {**files, **exports, REPORT_FILE: report, RECORD_FILE: self.to_json() + "\n"}
        )
        self._directory = directory

    def to_json(self) -> str:
        """Return the text of ``fit.json``."""
        return self.model_dump_json(indent=1)

    def usage(self, folder: str) -> dict[str, str]:
        """Return code snippets that use the fit saved in `folder`, by language or tool."""
        return build_usage_snippets(self, self.get_unchecked_family(), folder)

    def __str__(self) -> str:
        return render_summary(self)

    def __repr__(self) -> str:
        return render_summary(self)

    def _repr_html_(self) -> str | None:
        from algofit.report.page import render_page, wrap_in_iframe

        unsaved_usage = {"Python": "fit.run(path)", "To save it": "fit.save(directory)"}
        try:
            usage = self.usage(str(self._directory)) if self._directory else unsaved_usage
            return wrap_in_iframe(render_page(self, usage, self.exports()), render_summary(self))
        except InputError:  # its family is not installed, so the notebook shows the text
            return None


class Interrupted(KeyboardInterrupt):
    """A job was interrupted. ``fit`` has the incumbent, and is saved in the output directory."""

    def __init__(self, fit: Fit) -> None:
        super().__init__()
        self.fit = fit


def load(folder: str | os.PathLike[str], *, code: object = None) -> Fit:
    """Load the fit in the directory `folder`, without executing any code from it.

    A fit of user code runs only if `code` names that code again: the command line, the scenario
    file, or the decorated function or its ``FILE.py:FUNCTION``. A portfolio takes a list of them.
    """
    path = Path(folder)
    path = path.parent if path.name == RECORD_FILE else path
    fit = Fit(**dict(read_record(path)))
    fit._directory = path
    if fit.has_learned:
        fit.get_unchecked_family()  # report a damaged model file at load time
    return resolve_fit(fit, code)


def resolve_fit(fit: Fit | str | os.PathLike[str], code: object) -> Fit:
    """Return `fit`, loaded if it is a path, and bound to the user's `code` unless that is None."""
    if not isinstance(fit, Fit):
        return load(fit, code=code)
    if code is None:
        return fit
    family, codes = fit.get_unchecked_family(), to_code_list(code)
    capabilities = get_capabilities(family)
    if capabilities.composite:
        family = capabilities.composite.with_codes(codes)
    elif capabilities.user_code and len(codes) == 1:
        family = resolve_family(capabilities.user_code.with_code(codes[0]), {})
    else:
        expected = "exactly one `code` value" if capabilities.user_code else "no user code"
        hint = "pass only one" if capabilities.user_code else "omit `code`"
        raise InputError(f"a fit of {fit.family} takes {expected}", hint)
    fit_copy = fit.model_copy()
    fit_copy._later_looks = fit._later_looks  # both objects count the same tests
    return fit_copy.bind_algorithm(family)
