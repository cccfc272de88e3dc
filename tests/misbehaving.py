"""A simulated solver that fails in the way that its instance specifies."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from simulation import SimulatedFamily

from algofit.core.outcome import Outcome


@dataclass(frozen=True)
class FaultyFamily(SimulatedFamily):
    def inspect(self, data):
        pass

    def run(self, data, setting, seed, time_limit_s):
        data = data.order
        if data == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        elif data == "exit":
            print("ERROR: licence expired", flush=True)
            os._exit(3)
        elif data == "memory":
            bytearray(2**60)
        elif data == "spin":
            sum(range(10**15))  # in C, with the GIL held
        elif data.startswith("hang"):
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            Path(data.partition(" ")[2]).write_text(str(child.pid))
            time.sleep(600)
        return Outcome(0.01, seconds=0.01)


def wait_for_exit(pid):
    """Return whether process `pid` exits within 10 seconds. A zombie counts as exited."""
    for _ in range(200):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False
