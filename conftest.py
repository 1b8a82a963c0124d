"""Adds the `weights` and `slow` markers to whole groups of tests. `make test-quick` runs the tests with neither.

It also points every Cloud Storage client at a loopback port, so that no test can reach the real service.
"""

import pytest
import storage_emulator

storage_emulator.redirect_clients()  # before any client is imported

# A test that uses one of these fixtures loads the default system.
WEIGHTS_FIXTURES = {"anonymizers"}
# Prefixes of test IDs whose fixtures load public weights.
WEIGHTS_PREFIXES = ("tests/prosody/test_f0_predictor.py",)
# Prefixes of test IDs. Most tests there compile or train a network.
SLOW_PREFIXES = (
    "tests/evaluation/",
    "tests/models/",
    "tests/ops/test_dispatch.py",
    "tests/test_scripts.py",
    "tests/training/",
)
# Exceptions to `SLOW_PREFIXES`.
QUICK_PREFIXES = (
    "tests/evaluation/test_data.py",
    "tests/evaluation/test_privacy_metrics.py",
    "tests/models/test_validation.py",
    "tests/training/test_loop.py",
    "tests/training/test_paths.py",
    "tests/training/test_sampling.py",
)


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        if WEIGHTS_FIXTURES.intersection(item.fixturenames) or item.nodeid.startswith(WEIGHTS_PREFIXES):
            item.add_marker(pytest.mark.weights)
        if item.nodeid.startswith(SLOW_PREFIXES) and not item.nodeid.startswith(QUICK_PREFIXES):
            item.add_marker(pytest.mark.slow)
