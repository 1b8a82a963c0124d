"""Tests the sentence encoder against stored outputs of `transformers`."""

from pathlib import Path

import jax
import numpy as np
import pytest

from vpjax.checkpoints import mpnet
from vpjax.evaluation.sentence_encoder import tokenize_text
from vpjax.models.mpnet import Mpnet

DIRECTORY = Path(__file__).with_name("references") / "mpnet"
PIECES = ["<s>", "</s>", "[UNK]", "'", "s", "zoe", "play", "pl", "##ay", "##ing", "##i"]


@pytest.mark.slow
def test_embedding_matches_transformers_whatever_the_padding():
    reference = np.load(DIRECTORY / "outputs.npz")
    config = mpnet.read_config(DIRECTORY / "config.json")
    variables = mpnet.read_variables(DIRECTORY / "model.safetensors", config)
    tokens = np.pad(reference["token_ids"], ((0, 1), (0, 10)), constant_values=7)
    embeddings = jax.jit(Mpnet(config).apply)(variables, tokens, np.array([150, 0]))
    np.testing.assert_allclose(embeddings[0], reference["embedding"], atol=1e-6)
    assert not embeddings[1].any()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("ZOË's playing", ["zoe", "'", "s", "play", "##ing"]),
        ("playx play", ["[UNK]", "play"]),
        ("play" + "i" * 100, ["[UNK]"]),
        ("play " * 500, ["play"] * 382),
    ],
    ids=["empty", "punctuation", "unknown", "long word", "long text"],
)
def test_text_is_split_into_the_longest_pieces(text, expected):
    token_ids = tokenize_text(text, {piece: index for index, piece in enumerate(PIECES)})
    assert [PIECES[token_id] for token_id in token_ids] == ["<s>", *expected, "</s>"]
