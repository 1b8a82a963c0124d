"""Models and data that are small enough to train in a test."""

import json

import soundfile
import soxr
from helpers import EXAMPLE, read_samples
from tensorboardX.proto import event_pb2

import vpjax

_SAMPLE_RATE = 16000
_COMMON = ["precision=float32", "log_every=1", "data.validation_speakers=0", "data.validation_share=0.34"]
_SPEAKER = [*_COMMON, "batch_size=6", "crop_seconds=0.3", "backend.crops_a_class=4", "network.embedding_size=8"]
_RECOGNIZER = [
    *_COMMON,
    "network.encoder={layers: 1, width: 16, heads: 2, feed_forward_width: 16, conv_size: 3}",
    "network.decoder.feed_forward_width=16",
    "batch_seconds=7",
    "buckets=1",
]
_SYNTHESIZER = [*_COMMON, "batch_size=6", "crop_seconds=0.4"]
_STACK = "{width: 16, hidden: 32, dilations: [2], dropout: 0}"

# The overrides that shrink each bundled config.
OVERRIDES = {
    "xvector": [*_SPEAKER, "network={channels: [16, 16], sizes: [5, 3], dilations: [1, 2]}"],
    "ecapa": [*_SPEAKER, "network={channels: [16, 16, 16], sizes: [3, 3, 1], dilations: [1, 2, 1], res2net_scale: 2}"],
    "pooled_wav2vec2": [*_SPEAKER, "augmentation.speeds=[1, 1.1]", "frozen.layers=[0]"],
    "conformer": [*_RECOGNIZER, "speaker_token=true", "augmentation.noise=0.5"],
    "conformer_phones": [*_RECOGNIZER, "frozen.layers=[0]"],
    "f0": [
        *_COMMON,
        "network={channels: [32, 32], sizes: [1, 3], dilations: [1, 2], dropout: 0}",
        "frozen.layers=[0]",
        "batch_size=6",
        "crop_seconds=0.6",
    ],
    "hifigan": [
        *_SYNTHESIZER,
        f"source_filter.stack={_STACK}",
        "source_filter.corrections=1",
        "discriminators={periods: [3], period_channels: [4, 8], scales: 1, scale_channels: [4, 8]}",
        "discriminators={scale_sizes: [15, 11], scale_strides: [4, 4], scale_groups: [1, 2]}",
    ],
    "acoustic": [*_SYNTHESIZER, f"network.stack={_STACK}", "network.codebooks=[4, 8]", "frozen.layers=[0]"],
    "cbhg": [
        *_SYNTHESIZER,
        "network={width: 8, bank_sizes: 2, bank_channels: 4, highways: 1, prenet_size: 4, decoder_size: 8}",
        f"network.postnet={_STACK}",
        "frozen.layers=[0]",
    ],
    "fastspeech2": [
        *_SYNTHESIZER,
        f"network={{encoder: {_STACK}, predictor: {_STACK}, decoder: {_STACK}}}",
        "speaker_models=[xvector]",
    ],
    "distilled_generator": [
        *_COMMON,
        "network={width: 8, hidden: 8, blocks: 1, context_size: 4, bands: 16}",
        "phrases_per_text=2",
        "batch_size=6",
        "crop_seconds=0.5",
    ],
    "wgan_qc": [*_COMMON, "batch_size=6", "network.channels=2"],
}
TRANSCRIPTS = ("nobody recorded", "this sentence, because", "a computer made it")


def prepare_corpus(directory):
    """Writes a corpus to `directory / "voices"`, prepares it, and returns the data directory.

    Its four speakers are the example clip at four speeds. Each has six utterances, and one utterance has no transcript.
    """
    for speaker_index, speed in enumerate((0.75, 0.9, 1.1, 1.3)):
        waveform = soxr.resample(read_samples(EXAMPLE), _SAMPLE_RATE * speed, _SAMPLE_RATE)
        speaker_directory = directory / "voices" / f"speaker{speaker_index}"
        speaker_directory.mkdir(parents=True)
        for utterance_index in range(6):
            start = 4000 + 8000 * utterance_index
            length = 12000 + 1500 * utterance_index
            audio_path = speaker_directory / f"{utterance_index}.wav"
            soundfile.write(audio_path, waveform[start : start + length], _SAMPLE_RATE)
            if speaker_index > 0 or utterance_index > 0:
                audio_path.with_suffix(".txt").write_text(TRANSCRIPTS[utterance_index % len(TRANSCRIPTS)])
    vpjax.prepare("folder", directory / "voices", directory / "data")
    return directory / "data"


def train_model(name, data_dir, workdir, steps, *overrides):
    """Trains the tiny form of the bundled config `name`, with further `overrides`."""
    return vpjax.train(name, data_dir, workdir, steps=steps, overrides=[*OVERRIDES[name], *overrides])


def iter_tensorboard_values(workdir):
    """Yields each summary's step and value. A TFRecord is an 8-byte length, a 4-byte checksum, an event and another."""
    for event_file in sorted((workdir / "tensorboard").glob("events.*")):
        records = event_file.read_bytes()
        while records:
            size = int.from_bytes(records[:8], "little")
            event = event_pb2.Event.FromString(records[12 : 12 + size])
            yield from ((event.step, value) for value in event.summary.value)
            records = records[16 + size :]


def read_metric(workdir, name="loss"):
    """Returns a metric's value at every step, and checks that each step was logged exactly once."""
    rows = [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]
    assert [row["step"] for row in rows] == list(range(1, len(rows) + 1))
    return [row[name] for row in rows]
