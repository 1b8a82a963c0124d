"""A hybrid CTC/attention ASR model (Watanabe et al. 2017): a conformer with a CTC head and a Transformer decoder.

Token 0 is CTC's blank, and also starts and ends the decoder's sequences. Speaker tokens are numbered after the text
tokens. Only the decoder has them, and it predicts the speaker before the text (Chen et al. 2022).
"""

import dataclasses
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.config.field_types import Fraction, PositiveInt
from vpjax.models.conformer import ConformerEncoder, ConformerEncoderConfig, encode_positions
from vpjax.models.layers import Attention, BatchNorm, Dense
from vpjax.models.validation import check_multiple
from vpjax.ops.ctc import ctc_beam_search

_BLOCK_LAYER_NAMES = ("self_norm", "self", "source_norm", "source", "norm", "widen", "narrow")


@dataclasses.dataclass(frozen=True)
class DecoderConfig:
    """The Transformer decoder's architecture. Its width is the encoder's.

    Attributes:
        layers: The number of Transformer blocks.
        heads: The number of attention heads.
        feed_forward_width: The number of hidden channels in each feed-forward layer.
        dropout: The dropout rate in training.
    """

    layers: PositiveInt
    heads: PositiveInt
    feed_forward_width: PositiveInt
    dropout: Fraction = 0.1


@dataclasses.dataclass(frozen=True)
class CtcAttentionConfig:
    """The CTC/attention model's architecture and decoding settings.

    Attributes:
        encoder: The conformer.
        decoder: The Transformer decoder.
        input_norm: Whether to batch-normalize the input features.
        stack: The number of input frames that are concatenated into one.
        ctc_steps_a_frame: CTC outputs per encoder frame. CTC needs about 25 per second for letters or phones.
        beam: The beam size of the CTC search.
        decoder_weight: The weight of the decoder's score in rescoring the CTC hypotheses.
    """

    encoder: ConformerEncoderConfig
    decoder: DecoderConfig
    input_norm: bool = False
    stack: PositiveInt = 1
    ctc_steps_a_frame: PositiveInt = 1
    beam: PositiveInt = 8
    decoder_weight: Fraction = 0.3

    def __post_init__(self) -> None:
        check_multiple("encoder.width", self.encoder.width, "decoder.heads", self.decoder.heads)


class TransformerDecoder(nn.Module):
    """A pre-norm Transformer decoder."""

    config: DecoderConfig
    vocabulary_size: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, tokens: Array, memory: Array, memory_lengths: Array, train: bool = False) -> Array:
        """Predicts the token that follows each one.

        Args:
            tokens: `[B, N]`.
            memory: `[B, T, width]`, the encoder's output.
            memory_lengths: `[B]` valid frames.
            train: Whether to apply dropout, which needs a `dropout` key.

        Returns:
            `[B, N, vocabulary_size]` log probabilities.
        """
        config = self.config
        width = memory.shape[-1]
        x = nn.Embed(self.vocabulary_size, width, name="tokens")(tokens) * width**0.5
        x += encode_positions(jnp.arange(tokens.shape[1]), width)
        x = nn.Dropout(config.dropout, deterministic=not train, name="input_dropout")(x)
        if self.is_initializing() or self.is_mutable_collection("intermediates"):
            for index in range(config.layers):
                x = self._apply_block(index, x, memory, memory_lengths, train)
        else:
            x = self._scan_blocks(x, memory, memory_lengths, train)
        x = nn.LayerNorm(name="final_norm")(x)
        return nn.log_softmax(Dense(self.vocabulary_size, self.dtype, name="head")(x))

    @nn.compact
    def _apply_block(self, index: int, x: Array, memory: Array, memory_lengths: Array, train: bool) -> Array:
        config = self.config
        batch_size, token_count, width = x.shape
        positions = jnp.arange(token_count)
        causal_bias = jnp.where(positions[:, None] >= positions, 0, ops.LOG_ZERO)
        full_lengths = jnp.full(batch_size, token_count)  # The causal bias already hides the padding.
        dropout = nn.Dropout(config.dropout, deterministic=not train, name=f"dropout_{index}")

        y = nn.LayerNorm(name=f"self_norm_{index}")(x)
        x += dropout(Attention(config.heads, self.dtype, name=f"self_{index}")(y, y, full_lengths, causal_bias))
        y = nn.LayerNorm(name=f"source_norm_{index}")(x)
        x += dropout(Attention(config.heads, self.dtype, name=f"source_{index}")(y, memory, memory_lengths))
        y = nn.LayerNorm(name=f"norm_{index}")(x)
        y = nn.relu(Dense(config.feed_forward_width, self.dtype, name=f"widen_{index}")(y))
        return x + dropout(Dense(width, self.dtype, name=f"narrow_{index}")(y))

    def _scan_blocks(self, x: Array, memory: Array, memory_lengths: Array, train: bool) -> Array:
        """Runs block 0 with each block's parameters, by `ops.apply_layers`."""
        unbound = self.clone(parent=None)

        def collect_variables(index: int) -> tuple[dict, dict[str, Array]]:
            params: dict[str, object] = {
                f"{name}_0": self.get_variable("params", f"{name}_{index}") for name in _BLOCK_LAYER_NAMES
            }
            return {"params": params}, {"dropout": self.make_rng("dropout")} if self.has_rng("dropout") else {}

        def apply_block(variables_and_rngs: tuple[dict, dict[str, Array]], x: Array) -> tuple[Any, None]:
            variables, rngs = variables_and_rngs
            return unbound.apply(variables, 0, x, memory, memory_lengths, train, rngs=rngs, method="_apply_block"), None

        *_, (x, _) = ops.apply_layers(apply_block, list(map(collect_variables, range(self.config.layers))), x)
        return x


class CtcAttentionModel(nn.Module):
    """The CTC/attention model.

    Attributes:
        token_count: The number of text tokens, including the blank.
        speaker_count: The number of speaker tokens.
    """

    config: CtcAttentionConfig
    token_count: int
    speaker_count: int = 0
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        """Creates the submodules."""
        self.encoder = ConformerEncoder(self.config.encoder, self.dtype)
        self.ctc_head = Dense(self.token_count * self.config.ctc_steps_a_frame, self.dtype)
        self.decoder = TransformerDecoder(self.config.decoder, self.token_count + self.speaker_count, self.dtype)

    @nn.compact
    def encode(self, features: Array, lengths: Array, train: bool = False) -> tuple[Array, Array, Array]:
        """Runs the encoder and the CTC head.

        Args:
            features: `[B, T, C]`.
            lengths: `[B]` valid frames.
            train: Whether to train, which needs a `dropout` key and `mutable=["batch_stats"]`.

        Returns:
            The encoder's output `[B, T', width]`, its `[B]` valid frames, and the CTC log probabilities
            `[B, T' * ctc_steps_a_frame, V]` over the `V` text tokens.
        """
        batch_size, frame_count, channels = features.shape
        stack_size = self.config.stack
        x = features.astype(jnp.float32)
        if self.config.input_norm:
            x = BatchNorm(train, affine=False, name="input_norm")(x, lengths)
        x = jnp.pad(ops.mask_padding(x, lengths), ((0, 0), (0, -frame_count % stack_size), (0, 0)))
        x = x.reshape(batch_size, -1, stack_size * channels)
        memory, memory_lengths = self.encoder(x, -(-lengths // stack_size), train)
        ctc_logits = self.ctc_head(memory).reshape(batch_size, -1, self.token_count)
        return memory, memory_lengths, nn.log_softmax(ctc_logits)

    def __call__(self, features: Array, lengths: Array, targets: Array, train: bool = False) -> tuple[Array, ...]:
        """Runs both heads, the decoder with teacher forcing.

        Args:
            features: `[B, T, C]`.
            lengths: `[B]` valid frames.
            targets: `[B, N]` tokens, padded with zeros.
            train: Whether to train, which needs a `dropout` key and `mutable=["batch_stats"]`.

        Returns:
            The CTC log probabilities as from `encode`, their `[B]` valid frames, and the decoder's log probabilities
            `[B, N, V']` over the text and speaker tokens.
        """
        memory, memory_lengths, ctc_log_probabilities = self.encode(features, lengths, train)
        decoder_inputs = jnp.pad(targets[:, :-1], ((0, 0), (1, 0)))
        decoder_log_probabilities = self.decoder(decoder_inputs, memory, memory_lengths, train)
        return ctc_log_probabilities, memory_lengths * self.config.ctc_steps_a_frame, decoder_log_probabilities

    def recognize(self, features: Array, lengths: Array) -> dict[str, Array]:
        """Runs a CTC beam search, and rescores its hypotheses with the decoder.

        Args:
            features: `[B, T, C]`.
            lengths: `[B]` valid frames.

        Returns:
            `tokens`, `[B, N]` and padded with zeros; `confidence`, `[B]`, the CTC probability per token; `speaker`,
            `[B]`, the predicted speaker's index, which is negative without speaker tokens; and `embedding`,
            `[B, width]`, the mean of the encoder's output.
        """
        config = self.config
        batch_size = len(features)
        memory, memory_lengths, ctc_log_probabilities = self.encode(features, lengths)
        ctc_lengths = memory_lengths * config.ctc_steps_a_frame
        hypotheses, ctc_scores = ctc_beam_search(ctc_log_probabilities, ctc_lengths, config.beam)

        prefix = jnp.zeros((batch_size, 1), jnp.int32)
        if self.speaker_count:
            speaker_indices = self.decoder(prefix, memory, memory_lengths)[:, 0, self.token_count :].argmax(-1)
            prefix = jnp.stack([prefix[:, 0], self.token_count + speaker_indices], axis=1)
        # A bound submodule cannot be called inside `lax.map`, so a copy is bound there.
        decoder = self.decoder.clone(parent=None)
        decoder_variables = {"params": self.variables["params"]["decoder"]}

        def score_hypothesis(tokens: Array) -> Array:
            log_probabilities = decoder.bind(decoder_variables)(jnp.hstack([prefix, tokens]), memory, memory_lengths)
            log_probabilities = log_probabilities[:, prefix.shape[1] - 1 :]
            targets = jnp.pad(tokens, ((0, 0), (0, 1)))  # with the end token
            token_scores = jnp.take_along_axis(log_probabilities, targets[..., None], axis=-1)
            return ops.mask_padding(token_scores, (tokens > 0).sum(-1) + 1).sum((1, 2))

        decoder_scores = lax.map(score_hypothesis, hypotheses.swapaxes(0, 1)).T
        scores = (1 - config.decoder_weight) * ctc_scores + config.decoder_weight * decoder_scores
        best_indices = jnp.where(ctc_scores > ops.LOG_ZERO / 2, scores, -jnp.inf).argmax(-1)
        best_tokens = hypotheses[jnp.arange(batch_size), best_indices]
        best_ctc_scores = ctc_scores[jnp.arange(batch_size), best_indices]
        mean_memory, _ = ops.masked_moments(memory, memory_lengths)
        return {
            "tokens": best_tokens,
            "confidence": jnp.exp(best_ctc_scores / jnp.maximum((best_tokens > 0).sum(-1), 1)),
            "speaker": prefix[:, -1] - self.token_count,
            "embedding": mean_memory[:, 0],
        }
