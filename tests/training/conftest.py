import jax
import pytest


@pytest.fixture(autouse=True, scope="module")
def disable_xla_optimizations():
    """Tiny models take far longer to compile than to run."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
