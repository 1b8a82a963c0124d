"""What a hangup does to a process that defers signals."""

import os
import signal
import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, sys
from vpjax.training.preemption import PreemptionHandler
signal.signal(signal.SIGHUP, getattr(signal, sys.argv[1]))
with PreemptionHandler() as handler:
    os.kill(os.getpid(), signal.SIGHUP)
    if handler.signal:
        print("saving", flush=True)
        print("saving", file=sys.stderr, flush=True)
sys.exit(100 + handler.signal)
"""


@pytest.mark.parametrize(("disposition", "expected_signal"), [("SIG_DFL", signal.SIGHUP), ("SIG_IGN", 0)])
def test_hangup_is_deferred_although_the_output_is_closed_unless_ignored(disposition, expected_signal):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "wb") as pipe:
        process = subprocess.run([sys.executable, "-c", SCRIPT, disposition], stdout=pipe, stderr=pipe, timeout=60)
    assert process.returncode == 100 + expected_signal
