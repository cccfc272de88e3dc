import pytest

from algofit.core.outcome import Answer
from algofit.runs.log import LogEntry


def test_to_json_line_propagates_keyboard_interrupt(monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    names = dict.fromkeys(["instance", "digest", "metric"], "")
    numbers = dict.fromkeys(["seed", "seconds", "at_s", "wall_s"], 0)
    entry = LogEntry(
        stage="race", changes={}, status="ok", answer=Answer("optimal"), **names, **numbers
    )
    assert LogEntry.model_validate_json(entry.to_json_line()) == entry
    monkeypatch.setattr(Answer, "__eq__", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        entry.to_json_line()
