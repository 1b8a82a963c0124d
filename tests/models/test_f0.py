import jax
import numpy as np
import pytest

from vpjax.models.f0 import F0Config, F0Regressor

MODEL = F0Regressor(F0Config(channels=(8, 8), sizes=(1, 3), dilations=(1, 2)))
LENGTHS = np.array([7, 0])


def make_random_inputs(seed):
    rng = np.random.default_rng(seed)
    content = rng.normal(size=(2, 12, 5))
    speaker_embeddings = rng.normal(size=(2, 4))
    variables = MODEL.init(jax.random.key(0), content, LENGTHS, speaker_embeddings)
    variables["params"] = jax.tree.map(lambda value: rng.normal(size=value.shape), variables["params"])
    return variables, content, speaker_embeddings


@pytest.mark.parametrize("seed", range(2))
def test_padding_does_not_change_the_prediction(seed):
    variables, content, speaker_embeddings = make_random_inputs(seed)
    padded = np.array(MODEL.apply(variables, content, LENGTHS, speaker_embeddings))
    unpadded = np.array(MODEL.apply(variables, content[:1, :7], LENGTHS[:1], speaker_embeddings[:1]))
    np.testing.assert_allclose(padded[:, :1, :14], unpadded, rtol=1e-3, atol=1e-3)
    assert np.isfinite(padded).all()


def test_mean_f0_does_not_depend_on_the_content():
    variables, content, speaker_embeddings = make_random_inputs(0)

    def predict_mean_log_f0(content):
        log_f0, voicing_logits = MODEL.apply(variables, content, LENGTHS, speaker_embeddings)
        return np.average(log_f0[0, :14], weights=jax.nn.sigmoid(voicing_logits[0, :14]))

    assert predict_mean_log_f0(content) == pytest.approx(predict_mean_log_f0(2 * content + 1), abs=1e-3)
