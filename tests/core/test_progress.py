import numba
import pytest

import algofit
from algofit.core.progress import CompilationNotice, notify_compilation
from algofit.pieces import kernel
from algofit.runs.processes import ProcessPool


class NoteRecorder(algofit.Progress):
    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)


@pytest.mark.parametrize(("module", "expected_count"), [(kernel.__name__, 1), ("user_module", 0)])
def test_compilation_notice_reports_only_algofit_kernels_once(module, expected_count):
    def return_argument(number):
        return number

    return_argument.__module__, progress = module, NoteRecorder()
    with CompilationNotice(progress):
        assert numba.njit(return_argument)(1) == numba.njit(return_argument)(1.0)
    assert len(progress.notes) == expected_count


def test_compilation_notice_reports_compilation_in_worker():
    pool, progress = ProcessPool(), NoteRecorder()
    with CompilationNotice(progress):
        pool.submit_call(0, notify_compilation, (), 60)
        while not (finished := pool.wait_for_result(1)):
            pass
    pool.close()
    assert finished[1].status == "returned"
    assert progress.notes[0].startswith("Compiling")
