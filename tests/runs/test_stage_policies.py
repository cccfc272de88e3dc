"""The table of stage policies."""

from typing import get_args

from algofit.runs.log import STAGE_POLICIES, Stage


def test_stage_policies_cover_every_stage():
    assert set(STAGE_POLICIES) == set(get_args(Stage.__value__))
