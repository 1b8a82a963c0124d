"""Adds your own speaker model to an evaluation's attackers.

python examples/custom_attacker.py DATA WORKDIR

Or, in this directory:

vpjax evaluate --data=DATA --workdir=WORKDIR --config=mcadams --attacker=custom_attacker:MeanSpectrumAttacker
"""

import sys

import numpy as np
import scipy.signal

import vpjax


class MeanSpectrumAttacker:
    """Represents a speaker by the long-term average spectrum."""

    name = "mean_spectrum"

    def embed(self, waveforms: list[np.ndarray]) -> np.ndarray:
        """Maps N `waveforms` at 16 kHz, each of shape [samples], to embeddings of shape [N, 129]."""
        spectra = np.array([scipy.signal.welch(waveform, nperseg=256)[1] for waveform in waveforms])
        log_spectra = np.log(spectra + 1e-10)
        return log_spectra - log_spectra.mean(axis=1, keepdims=True)


if __name__ == "__main__":
    data, workdir = sys.argv[1:]
    results = vpjax.evaluate(data, workdir, config="mcadams", attackers=[MeanSpectrumAttacker()], progress=True)
    for split, result in results["splits"].items():
        for attack in result["attacks"]:
            if attack["attacker"] == MeanSpectrumAttacker.name:
                print(f"{split}, {attack['scenario']}, {attack['scoring']}: EER {attack['eer_percent']:.1f}%")
