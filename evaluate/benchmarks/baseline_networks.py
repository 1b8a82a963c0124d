"""The public networks on the runtimes that they were published for."""

import contextlib
import json
from collections.abc import Callable, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import torch
import transformers
from timing import CORE_COUNT

from vpjax.config.system import HubWeights
from vpjax.text.english_g2p import phonemize_english

SAMPLE_RATE = 16000
TTS_SAMPLE_RATE = 24000
# The files of Kokoro's ONNX repository in float32 and with 8-bit weights.
TTS_MODELS = ("model", "model_quantized", "model_uint8", "model_q8f16")

torch.set_num_threads(CORE_COUNT)


def _split_into_batches[Input: Sized](inputs: Sequence[Input], batch_size: int) -> list[list[Input]]:
    sorted_inputs = sorted(inputs, key=len)
    return [sorted_inputs[start : start + batch_size] for start in range(0, len(inputs), batch_size)]


def list_precisions(with_int8: bool) -> list[str]:
    """Returns the precisions to try, float32 first. Where bfloat16 is not native, it takes many times as long."""
    has_bfloat16 = torch.cpu._is_avx512_bf16_supported()
    return ["float32", *["bfloat16"] * has_bfloat16, *["int8"] * with_int8]


def _load_transformer(model_class: type, name: str, precision: str) -> torch.nn.Module:
    """Loads the public model `name`. With the `precision` int8, its linear layers are quantized dynamically."""
    weights = HubWeights.from_name(name)
    dtype = "float32" if precision == "int8" else precision
    model = model_class.from_pretrained(weights.repo, revision=weights.revision, dtype=dtype).eval()
    if precision == "int8":
        torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, inplace=True)
    return model


def import_asr_classes() -> tuple[type, ...]:
    """Imports and returns Parakeet's classes, which `transformers` otherwise imports while it loads the model."""
    return transformers.AutoProcessor, transformers.ParakeetForCTC, transformers.ParakeetFeatureExtractor


def convert_text_to_phones(text: str) -> str:
    """Returns Kokoro's input for a transcript `text`."""
    return " ".join(phonemize_english(text.split())) + "."


def load_asr(name: str, precision: str) -> Callable[..., list[str]]:
    """Loads `parakeet` or `wav2vec2` in `precision`: float32, bfloat16 or int8.

    Returns:
        A function from `waveforms` and a `batch_size` to the transcripts, in order of the waveforms' lengths.
    """
    weights = HubWeights.from_name(name)
    processor = transformers.AutoProcessor.from_pretrained(weights.repo, revision=weights.revision)
    model = _load_transformer(transformers.AutoModelForCTC, name, precision)

    @torch.inference_mode()
    def transcribe_batch(batch: list[np.ndarray]) -> list[str]:
        inputs = processor(batch, sampling_rate=SAMPLE_RATE, padding=True, return_tensors="pt").to(model.dtype)
        if name == "parakeet":
            return processor.batch_decode(model.generate(**inputs), skip_special_tokens=True)
        return processor.batch_decode(model(**inputs).logits.argmax(-1))

    def transcribe_waveforms(waveforms: Sequence[np.ndarray], batch_size: int) -> list[str]:
        return [text for batch in _split_into_batches(waveforms, batch_size) for text in transcribe_batch(batch)]

    return transcribe_waveforms


def load_diarizer(precision: str) -> Callable[[Sequence[np.ndarray]], list[torch.Tensor]]:
    """Loads the diarizer in `precision`, and returns a function from waveforms to each one's speaker logits."""
    model = _load_transformer(transformers.AutoModelForAudioFrameClassification, "diarizer", precision)
    extractor = transformers.NemotronAsrStreamingFeatureExtractor(feature_size=model.config.audio_config.num_mel_bins)

    @torch.inference_mode()
    def classify_waveform(waveform: np.ndarray) -> torch.Tensor:
        inputs = extractor(waveform, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return model(inputs["input_features"].to(model.dtype)).logits

    return lambda waveforms: list(map(classify_waveform, waveforms))


def load_tagger(precision: str) -> Callable[..., list[torch.Tensor]]:
    """Loads the PII tagger in `precision`, and returns a function from `texts` and a `batch_size` to logits."""
    weights = HubWeights.from_name("pii_tagger")
    tokenizer = transformers.AutoTokenizer.from_pretrained(weights.repo, revision=weights.revision)
    model = _load_transformer(transformers.AutoModelForTokenClassification, "pii_tagger", precision)

    @torch.inference_mode()
    def tag_texts(texts: Sequence[str], batch_size: int) -> list[torch.Tensor]:
        batches = _split_into_batches(texts, batch_size)
        return [model(**tokenizer(batch, padding=True, return_tensors="pt")).logits for batch in batches]

    return tag_texts


def _download_tts_file(file_name: str) -> str:
    weights = HubWeights.from_name("kokoro")
    return huggingface_hub.hf_hub_download(weights.repo, file_name, revision=weights.revision)


def list_tts_models() -> list[str]:
    """Returns those of `TTS_MODELS` that are cached or can be downloaded."""
    model_names = []
    for model_name in TTS_MODELS:
        with contextlib.suppress(huggingface_hub.errors.EntryNotFoundError):
            _download_tts_file(f"onnx/{model_name}.onnx")
            model_names.append(model_name)
    return model_names


def load_tts(
    worker_count: int, model_name: str = "model"
) -> Callable[[Sequence[str], Sequence[np.ndarray]], list[np.ndarray]]:
    """Loads one of `TTS_MODELS`. It takes one utterance at a time, so `worker_count` threads divide the cores.

    Returns:
        A function from each utterance's phones and style vector to its 24 kHz waveform.
    """
    model_path = _download_tts_file(f"onnx/{model_name}.onnx")
    tokenizer_path = _download_tts_file("tokenizer.json")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORE_COUNT // worker_count
    session = onnxruntime.InferenceSession(model_path, options)
    phone_ids = json.loads(Path(tokenizer_path).read_bytes())["model"]["vocab"]

    def synthesize_utterance(phones: str, style: np.ndarray) -> np.ndarray:
        tokens = np.array([[0, *(phone_ids[phone] for phone in phones), 0]])
        inputs = {"input_ids": tokens, "style": style[None], "speed": np.ones(1, np.float32)}
        waveforms, *_ = session.run(None, inputs)
        return waveforms[0]

    def synthesize_utterances(phones: Sequence[str], styles: Sequence[np.ndarray]) -> list[np.ndarray]:
        with ThreadPoolExecutor(worker_count) as executor:
            return list(executor.map(synthesize_utterance, phones, styles))

    return synthesize_utterances


def build_ecapa(checkpoint_path: Path) -> Callable[..., list[torch.Tensor]]:
    """Builds SpeechBrain's ECAPA-TDNN at its published size, and saves its random weights at `checkpoint_path`.

    Returns:
        A function from `waveforms`, a `batch_size` and a `dtype` to each batch's embeddings.
    """
    from speechbrain.lobes.features import Fbank
    from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN

    network = ECAPA_TDNN(80, channels=[1024, 1024, 1024, 1024, 3072]).eval()
    fbank = Fbank(n_mels=80)
    torch.save(network.state_dict(), checkpoint_path)

    @torch.inference_mode()
    def embed_batch(batch: list[np.ndarray], dtype: str) -> torch.Tensor:
        padded = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, batch)), batch_first=True)
        features = fbank(padded)
        relative_lengths = torch.tensor([len(waveform) / padded.shape[1] for waveform in batch])
        with torch.autocast("cpu", enabled=dtype == "bfloat16"):
            return network(features - features.mean(1, keepdim=True), relative_lengths)

    def embed_waveforms(waveforms: Sequence[np.ndarray], batch_size: int, dtype: str) -> list[torch.Tensor]:
        return [embed_batch(batch, dtype) for batch in _split_into_batches(waveforms, batch_size)]

    return embed_waveforms
