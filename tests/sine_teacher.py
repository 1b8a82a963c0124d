"""A teacher for the distillation task that outputs the first harmonic of Kokoro's excitation."""

import jax
import numpy as np

from vpjax.models.distilled_generator import SAMPLES_PER_FRAME
from vpjax.models.istftnet import IstftNetConfig, generate_harmonics
from vpjax.training import teacher

FRAME_COUNT = 100
generate_sine = jax.jit(lambda f0_hz: generate_harmonics(f0_hz[None], IstftNetConfig(harmonics=1)))


class SineTeacher:
    phrase_count = 0
    max_phrase_count = np.inf

    def __init__(self, *arguments):
        pass

    def generate_examples(self, prompts):
        if SineTeacher.phrase_count >= SineTeacher.max_phrase_count:
            raise KeyboardInterrupt
        SineTeacher.phrase_count += len(prompts)
        return [self.generate_example(prompt.rng) for prompt in prompts]

    def generate_example(self, rng):
        f0_hz = np.linspace(*rng.uniform(100, 200, 2), FRAME_COUNT, dtype=np.float32)
        samples = 0.1 * generate_sine(f0_hz).reshape(FRAME_COUNT, SAMPLES_PER_FRAME)
        frames = np.hstack([rng.standard_normal((FRAME_COUNT, 4)), samples])
        return teacher.TeacherExample(frames, f0_hz[:, None], np.zeros((1, 3)))
