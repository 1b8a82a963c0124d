"""Yao et al.'s acoustic model: Tacotron's CBHG encoder, an autoregressive decoder, and a speaker look-up table."""

import dataclasses
from collections.abc import Sequence

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.config.field_types import Fraction, NonNegativeFloat, PositiveInt
from vpjax.features.stft import MEL_CONFIG, MEL_MEAN, MEL_STD
from vpjax.models.conditioning import (
    ContentNormalizer,
    MelHead,
    VoicedStatistics,
    add_uniform_noise,
    compute_f0_features,
)
from vpjax.models.f0 import MEL_FRAMES_PER_FRAME
from vpjax.models.fft_blocks import FFTBlockStack, FFTBlockStackConfig
from vpjax.models.layers import DENSE_KERNEL_INIT, BatchNorm, Dense, DenseConv


@dataclasses.dataclass(frozen=True)
class CbhgConfig:
    """The CBHG-AR model's architecture.

    Attributes:
        width: The number of channels in the encoder, and in each direction of its GRU.
        bank_sizes: The convolution bank has every kernel size from 1 to this.
        bank_channels: The number of output channels of each convolution in the bank.
        highways: The number of highway layers.
        prenet_size: The number of channels in the prenet, which encodes the previous mel frame.
        decoder_size: The size of the decoder's GRU.
        postnet: The network that refines the decoder's output.
        voice_size: The size of a row of the speaker table.
        content_noise: The standard deviation of the noise that training adds to the content features.
        prenet_dropout: The prenet's dropout rate.
        feedback_dropout: The fraction of examples that are trained without the previous frame. If it were always
            present, the decoder would take the speaker's identity from it.
    """

    width: PositiveInt
    bank_sizes: PositiveInt
    bank_channels: PositiveInt
    highways: PositiveInt
    prenet_size: PositiveInt
    decoder_size: PositiveInt
    postnet: FFTBlockStackConfig
    voice_size: PositiveInt
    content_noise: NonNegativeFloat = 0.0
    prenet_dropout: Fraction = 0.5
    feedback_dropout: Fraction = 0.5


class Gru(nn.Module):
    """A GRU that runs over a whole sequence or one frame at a time."""

    hidden_size: int
    dtype: DTypeLike

    def setup(self) -> None:
        """Creates the input projection, whose stored name is `enter`, and the recurrent kernel."""
        self.enter = Dense(3 * self.hidden_size, self.dtype)
        self.kernel = self.param("kernel", nn.initializers.orthogonal(), (self.hidden_size, 3 * self.hidden_size))

    def update_state(self, state: Array, input_projection: Array) -> Array:
        """Advances `state` (`[B, hidden_size]`) by one frame's `input_projection` (`[B, 3 * hidden_size]`)."""
        input_reset, input_update, input_candidate = jnp.split(input_projection, 3, -1)
        state_reset, state_update, state_candidate = jnp.split(state @ self.kernel, 3, -1)
        update_gate = nn.sigmoid(input_update + state_update)
        reset_gate = nn.sigmoid(input_reset + state_reset)
        return update_gate * state + (1 - update_gate) * jnp.tanh(input_candidate + reset_gate * state_candidate)

    def __call__(self, x: Array, lengths: Array, reverse: bool = False) -> Array:
        """Maps `x`, `[B, T, C]` with `lengths` valid frames, to `[B, T, hidden_size]`, backwards if `reverse`."""

        def step(state: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            input_projection, is_valid = inputs
            # The state stays zero through padding, so a reverse pass starts at the sequence's own end.
            state = jnp.where(is_valid, self.update_state(state, input_projection), 0)
            return state, state

        input_projections = self.enter(x).swapaxes(0, 1)
        mask = ops.make_length_mask(lengths, x.shape[1]).swapaxes(0, 1)
        initial_state = jnp.zeros((len(x), self.hidden_size))
        _, states = lax.scan(step, initial_state, (input_projections, mask), reverse=reverse)
        return states.swapaxes(0, 1)


class _BankParameters(nn.Module):
    """Holds the kernel and the bias of one convolution in the bank."""

    features: int

    @nn.compact
    def __call__(self, window_size: int) -> tuple[Array, Array]:
        kernel = self.param("kernel", DENSE_KERNEL_INIT, (self.features, window_size))
        return kernel, self.param("bias", nn.initializers.zeros, (self.features,))


class CbhgEncoder(nn.Module):
    """A convolution bank, highway layers and a bidirectional GRU."""

    config: CbhgConfig
    dtype: DTypeLike

    @nn.compact
    def __call__(self, content: Array, f0_features: Array, lengths: Array, speaker: Array, train: bool) -> Array:
        """Encodes the content, conditioned on F0 and the speaker.

        Args:
            content: `[B, T, C]` normalized bottleneck features.
            f0_features: `[B, T, 4]`, from `compute_f0_features`.
            lengths: `[B]` valid frames.
            speaker: `[B, 2 * voice_size]`.
            train: Whether to add noise and update the batch statistics.

        Returns:
            `[B, T, 3 * width]`.
        """
        config = self.config
        width = config.width

        def apply_projection(x: Array, name: str) -> Array:
            x = DenseConv(width, 3, dtype=self.dtype, name=name)(ops.pad_same(x, lengths, 3))
            return BatchNorm(train, name=f"{name}_norm")(x, lengths)

        x = Dense(width, self.dtype, name="prenet")(content)
        x = nn.RMSNorm(use_scale=False)(x)
        if train:
            x = add_uniform_noise(self, x, config.content_noise)
        x += Dense(width, name="pitch")(f0_features) / 2

        y = BatchNorm(train, name="bank_norm")(self._apply_bank(x, lengths), lengths)
        y = ops.mask_padding(nn.relu(y), lengths)
        y = jnp.maximum(y, jnp.pad(y[:, 1:], ((0, 0), (0, 1), (0, 0))))  # max pooling over two frames
        y = nn.relu(apply_projection(y, "projection_0"))
        y = apply_projection(y, "projection_1")
        x += y + Dense(width, name="voice")(speaker)[:, None]

        for i in range(config.highways):
            transformed, gate = jnp.split(Dense(2 * width, self.dtype, name=f"highway_{i}")(x), 2, axis=-1)
            x += nn.sigmoid(gate - 1) * (nn.relu(transformed) - x)
        forward = Gru(width, self.dtype, name="gru_0")(x, lengths)
        backward = Gru(width, self.dtype, name="gru_1")(x, lengths, reverse=True)
        return jnp.dstack([x, forward, backward])

    def _apply_bank(self, x: Array, lengths: Array) -> Array:
        config = self.config
        parameters = [
            _BankParameters(config.bank_channels, name=f"bank_{kernel_size}")(kernel_size * config.width)
            for kernel_size in range(1, config.bank_sizes + 1)
        ]
        kernels, biases = zip(*parameters, strict=True)
        outputs = ops.conv1d_bank(ops.mask_padding(x.astype(self.dtype), lengths), kernels, dtype=self.dtype)
        return jnp.dstack([output + bias for output, bias in zip(outputs, biases, strict=True)])


class Cbhg(nn.Module):
    """The CBHG-AR acoustic model, with a table of `speaker_count` learned speaker embeddings."""

    config: CbhgConfig
    speaker_count: int
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        """Creates the speaker table and the submodules."""
        config = self.config
        # The last row is reserved. Every training example uses it, so it learns what all speakers have in common.
        self.table = self.param("table", nn.initializers.normal(0.1), (self.speaker_count + 1, config.voice_size))
        self.content = ContentNormalizer()
        self.encoder = CbhgEncoder(config, self.dtype)
        self.context = Dense(config.decoder_size, self.dtype)
        self.speaker = Dense(2 * config.decoder_size)
        self.prenet = [Dense(config.prenet_size, self.dtype) for _ in range(2)]
        self.prenet_dropout = nn.Dropout(config.prenet_dropout)
        self.feedback_dropout = nn.Dropout(config.feedback_dropout, broadcast_dims=(1, 2))
        self.gru = Gru(config.decoder_size, self.dtype)
        self.head = MelHead()
        self.postnet = FFTBlockStack(config.postnet, self.dtype)
        self.postnet_head = MelHead()

    def get_speaker_embeddings(self, speaker_indices: Array) -> Array:
        """Returns `[B, 2 * voice_size]`: the table row of each of `speaker_indices` (`[B]`), then the reserved row."""
        table = jnp.asarray(self.table)
        return jnp.hstack([table[speaker_indices], table[jnp.full_like(speaker_indices, -1)]])

    def __call__(
        self,
        content: Array,
        f0_hz: Array,
        lengths: Array,
        speaker_indices: Array,
        mel: Array,
        voiced_statistics: VoicedStatistics = None,
        train: bool = False,
    ) -> tuple[Array, Array]:
        """Predicts a mel spectrogram with teacher forcing.

        Args:
            content: `[B, T, C]` bottleneck features, in 20 ms frames.
            f0_hz: `[B, 2 * T]`, 0 where unvoiced.
            lengths: `[B]` valid frames of `content`.
            speaker_indices: `[B]` rows of the speaker table.
            mel: `[B, 2 * T, bands]`, the target log-mel frames.
            voiced_statistics: For a crop, the statistics of its whole utterance.
            train: Whether to train, which needs a `dropout` key and `mutable=["batch_stats"]`.

        Returns:
            The decoder's and the postnet's log-mel frames, each `[B, 2 * T, bands]`.
        """
        speaker_embeddings = self.get_speaker_embeddings(speaker_indices)
        content = self.content(content, f0_hz, lengths, voiced_statistics)
        context = self._encode_context(content, f0_hz, lengths, speaker_embeddings, train)
        initial_mel = _make_initial_mel(len(mel))[:, None]
        previous_mel = jnp.concatenate(
            [initial_mel, mel[:, MEL_FRAMES_PER_FRAME - 1 : -1 : MEL_FRAMES_PER_FRAME]], axis=1
        )
        feedback = self.feedback_dropout(self._apply_prenet(previous_mel, train), deterministic=not train)
        # Undo the dropout's rescaling, so that an example that keeps the feedback sees it as inference does.
        feedback *= 1 - self.config.feedback_dropout if train else 1.0
        hidden = context + self.gru(jnp.dstack([context, feedback]), lengths)
        return self.head(hidden, f0_hz), self._apply_postnet(hidden, f0_hz, lengths, speaker_embeddings, train)

    def generate(
        self,
        content: Array,
        f0_hz: Array,
        lengths: Array,
        speaker_embeddings: Array,
        voiced_statistics: VoicedStatistics = None,
    ) -> Array:
        """Predicts a mel spectrogram autoregressively.

        Args:
            content: `[B, T, C]` bottleneck features, in 20 ms frames.
            f0_hz: `[B, 2 * T]`, 0 where unvoiced.
            lengths: `[B]` valid frames of `content`.
            speaker_embeddings: `[B, 2 * voice_size]`.
            voiced_statistics: For a crop, the statistics of its whole utterance.

        Returns:
            `[B, 2 * T, bands]` log-mel frames of 10 ms.
        """
        content = self.content(content, f0_hz, lengths, voiced_statistics)
        context = self._encode_context(content, f0_hz, lengths, speaker_embeddings, train=False)

        def step(model: "Cbhg", carry: tuple[Array, Array], frame: tuple[Array, Array]) -> tuple[tuple, Array]:
            state, previous_mel = carry
            frame_context, frame_f0_hz = frame
            inputs = jnp.hstack([frame_context, model._apply_prenet(previous_mel, train=False)])
            state = model.gru.update_state(state, model.gru.enter(inputs))
            hidden = frame_context + state
            last_mel = model.head(hidden[:, None], frame_f0_hz)[:, -1]
            return (state, last_mel), hidden

        scan = nn.scan(step, variable_broadcast="params", split_rngs={"params": False}, in_axes=1, out_axes=1)
        initial_carry = (jnp.zeros_like(context[:, 0]), _make_initial_mel(len(context)))
        _, hidden = scan(self, initial_carry, (context, f0_hz.reshape(len(f0_hz), -1, MEL_FRAMES_PER_FRAME)))
        return self._apply_postnet(hidden, f0_hz, lengths, speaker_embeddings, train=False)

    def _encode_context(self, content: Array, f0_hz: Array, lengths: Array, embeddings: Array, train: bool) -> Array:
        chex.assert_rank([content, f0_hz, lengths, embeddings], [3, 2, 1, 2])
        gain, offset = jnp.split(self.speaker(embeddings)[:, None], 2, axis=-1)
        encoded = self.encoder(content, compute_f0_features(f0_hz, lengths), lengths, embeddings, train)
        return self.context(encoded) * (1 + gain) + offset

    def _apply_prenet(self, mel: Array, train: bool) -> Array:
        x = (mel - MEL_MEAN) / MEL_STD
        for layer in self.prenet:
            x = self.prenet_dropout(nn.relu(layer(x)), deterministic=not train)
        return x

    def _apply_postnet(self, hidden: Array, f0_hz: Array, lengths: Array, embeddings: Array, train: bool) -> Array:
        return self.postnet_head(self.postnet(hidden, lengths, 4 * embeddings, train), f0_hz)


def build_table_embedding(
    table: np.ndarray, indices: Sequence[int] | np.ndarray, alpha: float, beta: float
) -> np.ndarray:
    """Builds a pseudo-speaker's embedding from the speaker table.

    Args:
        table: `[speaker_count + 1, voice_size]`.
        indices: The rows to average.
        alpha: The weight of their mean.
        beta: The weight of the reserved row.

    Returns:
        `[2 * voice_size]`: the weighted mean, then the weighted reserved row.
    """
    return np.concatenate([alpha * table[indices].mean(0), beta * table[-1]])


def _make_initial_mel(batch_size: int) -> Array:
    return jnp.broadcast_to(MEL_MEAN, (batch_size, MEL_CONFIG.bands))
