"""Evaluates a plain Python function as an anonymization system.

python examples/evaluate_function.py DATA WORKDIR
"""

import sys

import numpy as np
import soxr

import vpjax


def change_speed(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Plays `samples`, of shape [samples], 20% faster at `sample_rate`. This raises the pitch and the formants."""
    return soxr.resample(samples, 1.2 * sample_rate, sample_rate)


if __name__ == "__main__":
    data, workdir = sys.argv[1:]
    results = vpjax.evaluate(data, workdir, config=change_speed, progress=True)
    for split, result in results["splits"].items():
        if headline := result["headline"]:
            print(f"{split}: lowest EER {headline['eer_percent']:.1f}%")
    for warning in results["warnings"]:
        print(f"Warning: {warning}")
