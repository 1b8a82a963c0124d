"""PyTorch baselines for `training.py`: networks of the sizes in vpjax's configs, with their losses.

Each model is built from a vpjax training config and the shapes of the vpjax model's variables, and takes a vpjax batch.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import torch
import transformers
from speechbrain.lobes.features import Fbank
from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN, Classifier
from speechbrain.lobes.models.Xvector import Xvector
from speechbrain.nnet.losses import AdditiveAngularMargin, LogSoftmaxWrapper
from timing import CORE_COUNT
from torch import nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm, weight_norm

torch.set_num_threads(CORE_COUNT)
torch.backends.cudnn.benchmark = True
torch.set_float32_matmul_precision("high")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Batch = dict[str, torch.Tensor]
_HOP_SIZE = 160
_FBANK_SCALE_DB = 20  # brings SpeechBrain's decibels to about unit range


class SpeakerBaseline(nn.Module):
    """SpeechBrain's x-vector or ECAPA-TDNN, with additive angular margin softmax."""

    def __init__(self, config, variable_shapes: dict) -> None:
        super().__init__()
        network = config.network
        band_count = config.features.bands
        if network.architecture == "ecapa":
            self.network = ECAPA_TDNN(
                band_count,
                lin_neurons=network.embedding_size,
                channels=list(network.channels),
                kernel_sizes=list(network.sizes),
                dilations=list(network.dilations),
            )
        else:
            self.network = Xvector(
                in_channels=band_count,
                lin_neurons=network.embedding_size,
                tdnn_channels=list(network.channels),
                tdnn_kernel_sizes=list(network.sizes),
                tdnn_dilations=list(network.dilations),
            )
        class_count = variable_shapes["params"]["classes"].shape[0]
        self.fbank = Fbank(n_mels=band_count)
        self.classifier = Classifier(network.embedding_size, out_neurons=class_count)
        self.loss = LogSoftmaxWrapper(AdditiveAngularMargin(config.loss.margin, config.loss.scale))

    def forward(self, batch: Batch) -> torch.Tensor:
        """Returns the scalar loss of `batch`."""
        features = self.fbank(batch["inputs"])
        cosines = self.classifier(self.network(features - features.mean(1, keepdim=True)))
        return self.loss(cosines, batch["label"][:, None])


class AsrBaseline(nn.Module):
    """The conformer encoder of `transformers`, with a CTC head and a transformer decoder."""

    def __init__(self, config, variable_shapes: dict) -> None:
        super().__init__()
        encoder = config.network.encoder
        decoder = config.network.decoder
        vocabulary_size = len(variable_shapes["params"]["ctc_head"]["bias"])
        self.fbank = Fbank(n_mels=config.mel.bands)
        self.encoder = transformers.ParakeetEncoder(
            transformers.ParakeetEncoderConfig(
                hidden_size=encoder.width,
                num_hidden_layers=encoder.layers,
                num_attention_heads=encoder.heads,
                intermediate_size=encoder.feed_forward_width,
                conv_kernel_size=encoder.conv_size,
                subsampling_factor=2**encoder.subsampling_stages,
                layerdrop=0,
            )
        )
        decoder_layer = nn.TransformerDecoderLayer(
            encoder.width, decoder.heads, decoder.feed_forward_width, batch_first=True, norm_first=True
        )
        self.decoder = nn.TransformerDecoder(decoder_layer, decoder.layers)
        self.token_embedding = nn.Embedding(vocabulary_size, encoder.width)
        self.ctc_head = nn.Linear(encoder.width, vocabulary_size)
        self.decoder_head = nn.Linear(encoder.width, vocabulary_size)

    def forward(self, batch: Batch) -> torch.Tensor:
        """Returns the scalar loss of `batch`."""
        features = self.fbank(batch["inputs"]) / _FBANK_SCALE_DB
        tokens = batch["tokens"]
        is_valid_input = torch.arange(features.shape[1], device=DEVICE) < batch["length"][:, None] // _HOP_SIZE
        encoded = self.encoder(features, is_valid_input)
        memory = encoded.last_hidden_state
        is_valid_frame = encoded.attention_mask.bool()

        ctc_log_probs = self.ctc_head(memory).float().log_softmax(-1).transpose(0, 1)
        token_counts = (tokens > 0).sum(1)
        ctc_loss = functional.ctc_loss(ctc_log_probs, tokens, is_valid_frame.sum(1), token_counts, zero_infinity=True)

        causal_mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1], DEVICE)
        decoder_inputs = self.token_embedding(tokens.roll(1, 1))
        decoded = self.decoder(decoder_inputs, memory, causal_mask, memory_key_padding_mask=~is_valid_frame)
        logits = self.decoder_head(decoded).transpose(1, 2)
        return ctc_loss + functional.cross_entropy(logits, tokens, label_smoothing=0.1)


class FftBlockStack(nn.Module):
    """FastSpeech's feed-forward transformer blocks. Without attention heads, they are only convolutional."""

    def __init__(self, config) -> None:
        super().__init__()
        self.dropout = nn.Dropout(config.dropout)
        self.attention_layers = nn.ModuleList()
        self.conv_blocks = nn.ModuleList()
        for dilation in config.dilations:
            if config.heads:
                self.attention_layers.append(nn.MultiheadAttention(config.width, config.heads, batch_first=True))
            conv = nn.Conv1d(config.width, config.hidden, config.size, padding="same", dilation=dilation)
            self.conv_blocks.append(nn.Sequential(conv, nn.ReLU(), nn.Conv1d(config.hidden, config.width, 1)))

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        """Maps `hidden` [B, T, width] to the same shape."""
        feature_shape = hidden.shape[-1:]
        for attention, conv_block in itertools.zip_longest(self.attention_layers, self.conv_blocks):
            if attention:
                normalized = functional.layer_norm(hidden, feature_shape)
                attended, _ = attention(normalized, normalized, normalized, need_weights=False)
                hidden = hidden + self.dropout(attended)
            normalized = functional.layer_norm(hidden, feature_shape)
            hidden = hidden + self.dropout(conv_block(normalized.mT).mT)
        return functional.layer_norm(hidden, feature_shape)


class FastSpeechBaseline(nn.Module):
    """FastSpeech 2. It has no padding masks and adds the speaker embedding once, so it computes less than vpjax."""

    def __init__(self, config, variable_shapes: dict) -> None:
        super().__init__()
        network = config.network
        width = network.encoder.width
        params = variable_shapes["params"]

        def make_predictor(output_size: int) -> nn.Module:
            return nn.Sequential(FftBlockStack(network.predictor), nn.Linear(width, output_size))

        self.input_projection = nn.Linear(params["encoder"]["enter"]["kernel"].shape[1], width)
        self.speaker_projection = nn.Linear(params["voice"]["embedding"]["kernel"].shape[1], width)
        self.encoder = FftBlockStack(network.encoder)
        self.decoder = FftBlockStack(network.decoder)
        self.mel_head = nn.Linear(width, 2 * 80)  # two mel frames for each decoder frame
        self.duration_predictor = make_predictor(1)
        self.energy_predictor = make_predictor(1)
        self.f0_predictor = make_predictor(2)

    def forward(self, batch: Batch) -> torch.Tensor:
        """Returns the scalar loss of `batch`."""
        batch_size, mel_frame_count = batch["hz"].shape
        token_states = self.encoder(self.input_projection(batch["features"]))
        token_states = token_states + self.speaker_projection(batch["speaker"])[:, None]
        mel_frame_indices = torch.arange(0, mel_frame_count, 2, device=DEVICE).repeat(batch_size, 1)
        token_indices = torch.searchsorted(batch["duration"].cumsum(1), mel_frame_indices)
        token_indices = token_indices.clamp(max=token_states.shape[1] - 1)
        frame_states = token_states.take_along_dim(token_indices[..., None], 1)
        pairs = (
            (self.mel_head(self.decoder(frame_states)), batch["mel"]),
            (self.duration_predictor(token_states), batch["duration"].log1p()),
            (self.energy_predictor(token_states), batch["energy"]),
            (self.f0_predictor(frame_states), batch["hz"].log1p()),
        )
        return sum(functional.l1_loss(prediction.reshape(target.shape), target) for prediction, target in pairs)


class ConvSpec(NamedTuple):
    """One layer of a discriminator."""

    channels: int
    kernel_size: int
    stride: int = 1
    groups: int = 1


class Discriminator(nn.Module):
    """One of HiFi-GAN's discriminators: the layers in `specs` and an output layer, each wrapped in `normalize`."""

    def __init__(self, specs: list[ConvSpec], normalize: Callable = weight_norm) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        input_channels = 1
        for spec in [*specs, ConvSpec(channels=1, kernel_size=3)]:
            padding = spec.kernel_size // 2
            conv = nn.Conv1d(input_channels, spec.channels, spec.kernel_size, spec.stride, padding, groups=spec.groups)
            self.layers.append(normalize(conv))
            input_channels = spec.channels

    def forward(self, hidden: torch.Tensor) -> list[torch.Tensor]:
        """Returns each layer's feature map for `hidden` [B, 1, samples]. The last map holds the logits."""
        feature_maps = []
        for layer in self.layers[:-1]:
            hidden = functional.leaky_relu(layer(hidden), 0.1)
            feature_maps.append(hidden)
        return [*feature_maps, self.layers[-1](hidden)]


class Discriminators(nn.Module):
    """HiFi-GAN's multi-period and multi-scale discriminators."""

    def __init__(self, config) -> None:
        super().__init__()
        *strided_channels, last_channels = config.period_channels
        period_specs = [ConvSpec(channels, 5, stride=3) for channels in strided_channels]
        period_specs.append(ConvSpec(last_channels, 5))
        scale_settings = (config.scale_channels, config.scale_sizes, config.scale_strides, config.scale_groups)
        scale_specs = [ConvSpec(*values) for values in zip(*scale_settings, strict=True)]
        self.periods = config.periods
        self.period_discriminators = nn.ModuleList(Discriminator(period_specs) for _ in config.periods)
        self.scale_discriminators = nn.ModuleList(
            Discriminator(scale_specs, spectral_norm if index == 0 else weight_norm) for index in range(config.scales)
        )

    def forward(self, waveforms: torch.Tensor) -> list[list[torch.Tensor]]:
        """Returns each discriminator's feature maps for `waveforms` [B, samples]."""
        batch_size, sample_count = waveforms.shape
        signal = waveforms[:, None]
        outputs = []
        for period, discriminator in zip(self.periods, self.period_discriminators, strict=True):
            padded = functional.pad(signal, (0, -sample_count % period), "reflect")
            folded = padded.reshape(batch_size, -1, period).mT
            outputs.append(discriminator(folded.reshape(batch_size * period, 1, -1)))
        for discriminator in self.scale_discriminators:
            outputs.append(discriminator(signal))
            signal = functional.avg_pool1d(signal, 4, 2, 2)
        return outputs


class VocoderBaseline(nn.Module):
    """The HiFi-GAN generator of `transformers`, with discriminators."""

    def __init__(self, config, variable_shapes: dict) -> None:
        super().__init__()
        hifigan = config.hifigan
        self.generator = transformers.SpeechT5HifiGan(
            transformers.SpeechT5HifiGanConfig(
                upsample_initial_channel=hifigan.width,
                upsample_rates=list(hifigan.upsampling),
                upsample_kernel_sizes=list(hifigan.upsampling_sizes),
                resblock_kernel_sizes=list(hifigan.block_sizes),
                resblock_dilation_sizes=list(map(list, hifigan.block_dilations)),
                normalize_before=False,
            )
        )
        self.generator.apply_weight_norm()
        self.discriminators = Discriminators(config.discriminators)
        self.fbank = Fbank(n_mels=80)


MODELS = {
    "speaker": SpeakerBaseline,
    "recognizer": AsrBaseline,
    "fastspeech2": FastSpeechBaseline,
    "vocoder": VocoderBaseline,
}


def release_cached_memory() -> None:
    """Returns the GPU memory that PyTorch holds but doesn't use, for other processes."""
    torch.cuda.empty_cache()


def make_train_step(model: nn.Module, config, dtype: str) -> Callable[[dict], float]:
    """Returns a function that takes one step of fused AdamW on a batch of NumPy arrays, and returns the loss.

    Args:
        model: One of `MODELS`.
        config: The vpjax training config, for its gradient clipping.
        dtype: `bfloat16` for autocast, or `float32`.
    """
    model.to(DEVICE).train()
    is_gan = isinstance(model, VocoderBaseline)
    networks = (model.generator, model.discriminators) if is_gan else (model,)
    optimizers = {network: torch.optim.AdamW(network.parameters(), 1e-5, fused=True) for network in networks}
    autocast = torch.autocast(DEVICE, torch.bfloat16, enabled=dtype == "bfloat16")

    def update_network(network: nn.Module, loss: torch.Tensor) -> None:
        network.zero_grad()
        loss.backward(inputs=[parameter for parameter in network.parameters() if parameter.requires_grad])
        if config.optimizer.clip_norm:
            nn.utils.clip_grad_norm_(network.parameters(), config.optimizer.clip_norm)
        optimizers[network].step()

    def take_supervised_step(batch: Batch) -> torch.Tensor:
        with autocast:
            loss = model(batch)
        update_network(model, loss)
        return loss

    def take_adversarial_step(batch: Batch) -> torch.Tensor:
        real = batch["samples"]
        mel = model.fbank(real)
        with autocast:
            generated = model.generator(mel[:, :-1] / _FBANK_SCALE_DB).float()
            discriminator_loss = 0
            for *_, logits in model.discriminators(torch.cat([real, generated.detach()])):
                real_logits, generated_logits = logits.chunk(2)
                discriminator_loss += (1 - real_logits).square().mean() + generated_logits.square().mean()
        update_network(model.discriminators, discriminator_loss)

        loss = functional.l1_loss(model.fbank(generated), mel)
        with autocast:
            with torch.no_grad():
                real_outputs = model.discriminators(real)
            for real_maps, generated_maps in zip(real_outputs, model.discriminators(generated), strict=True):
                adversarial_loss = (1 - generated_maps[-1]).square().mean()
                feature_loss = sum(map(functional.l1_loss, generated_maps, real_maps))
                loss = loss + adversarial_loss + feature_loss
        update_network(model.generator, loss)
        return loss

    def train_step(arrays: dict) -> float:
        batch = {}
        for name, microbatches in arrays.items():
            tensor = torch.tensor(microbatches[0], device=DEVICE)
            batch[name] = tensor if tensor.is_floating_point() else tensor.long()
        loss = take_adversarial_step(batch) if is_gan else take_supervised_step(batch)
        return loss.item()

    return train_step
