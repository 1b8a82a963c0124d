import numpy as np
import pytest

from vpjax import ops


@pytest.mark.parametrize(("operation", "exponent"), [(ops.sin, 1), (ops.sin_squared, 2)])
def test_sine_matches_numpy_over_several_periods(operation, exponent):
    x = np.linspace(-30, 30, 10001, dtype="f")
    np.testing.assert_allclose(operation(x), np.sin(x.astype(float)) ** exponent, atol=5e-6)
