"""Fits the pseudo-speaker generator's Gaussians to Kokoro's English voices. It takes a second.

npm pack kokoro-js@1.2.1 && tar xzf kokoro-js-1.2.1.tgz
python train/voices.py --voices=package/voices
"""

from pathlib import Path

import numpy as np
from absl import app, flags

from vpjax.checkpoints import bundled

_VOICES = flags.DEFINE_string("voices", None, "The directory of Kokoro's af_heart.bin and other voices.", required=True)
_OUTPUT = flags.DEFINE_string("output", str(bundled.get_bundled_path("voices")), "The checkpoint to write.")

EXCLUDED_VOICES = ("af_nicole", "am_santa")  # a whisper and a character voice, near which samples sound rough
TYPICAL_PHONE_COUNTS = slice(50, 300)  # a voice file has one style for each number of phones
MAX_COSINE = 0.7


def fit_gaussian(styles: np.ndarray) -> dict[str, np.ndarray]:
    """Fits a low-rank Gaussian to `styles` [voices, 256].

    Returns:
        Its `mean` [256], its `axes` [rank, 256] scaled by their singular values, and `fitted_directions`
        [voices, rank]: each voice's unit vector in the whitened space.
    """
    mean = styles.mean(axis=0)
    coordinates, singular_values, axes = np.linalg.svd(styles - mean, full_matrices=False)
    rank = len(styles) - 1
    directions = coordinates[:, :rank] / np.linalg.norm(coordinates[:, :rank], axis=1, keepdims=True)
    return {"mean": mean, "axes": singular_values[:rank, None] * axes[:rank], "fitted_directions": directions}


def main(_: list[str]) -> None:
    """Fits one Gaussian for each sex, and saves them."""
    english_paths = sorted(Path(_VOICES.value).glob("[ab][fm]_*.bin"))
    paths = [path for path in english_paths if path.stem not in EXCLUDED_VOICES]
    style_tables = np.stack([np.fromfile(path, "<f4").reshape(510, 256) for path in paths])
    styles = style_tables[:, TYPICAL_PHONE_COUNTS].mean(axis=1)
    is_female = np.array([path.stem[1] == "f" for path in paths])
    variables = {
        "female": fit_gaussian(styles[is_female]),
        "male": fit_gaussian(styles[~is_female]),
        "length_offsets": (style_tables - styles[:, None]).mean(axis=0).astype(np.float16),
    }
    metadata = {"max_cosine": MAX_COSINE, "fitted_to": [path.stem for path in paths]}
    bundled.save_checkpoint(Path(_OUTPUT.value), metadata, variables)
    print(f"Fitted {is_female.sum()} female and {(~is_female).sum()} male voices.")


if __name__ == "__main__":
    app.run(main)
