from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from algofit.networks.trainable import Trainable
from algofit.selection import members


@dataclass(frozen=True)
class StubTrainable(Trainable):
    name: ClassVar = "net"


def test_unpack_members_restores_learned_weights(monkeypatch):
    monkeypatch.setattr(members, "make_family", lambda *_: StubTrainable())
    member = members.Member("one", StubTrainable().with_arrays({"layer/bias": np.ones(2)}), {})
    (restored,), _ = members.unpack_members(members.pack_members([member], None))
    assert restored.family.weights["layer/bias"].tolist() == [1, 1]
