"""Compares Whisper and the sentence encoder with `transformers`.

python evaluate/parity/evaluation_models.py --store=out/models.npz --audio=a.wav   # needs PyTorch and `transformers`
python evaluate/parity/evaluation_models.py --compare=out/models.npz
python evaluate/parity/evaluation_models.py --tiny=tests/checkpoints/references

Each audio file must be mono, at 16 kHz, and at most 30 s long.
"""

from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import yaml
from absl import app, flags

_STORE = flags.DEFINE_string("store", None, "The file for the results of `transformers` on the public weights.")
_COMPARE = flags.DEFINE_string("compare", None, "The file that `--store` wrote.")
_TINY = flags.DEFINE_string("tiny", None, "The directory for tiny checkpoints and their outputs, for the tests.")
_AUDIO = flags.DEFINE_multi_string("audio", [], "A file for `--store` to transcribe.")
_WHISPER = flags.DEFINE_enum("whisper", "whisper_base", ["whisper_base", "whisper_small"], "The Whisper model.")

_ROOT = Path(__file__).parents[2]
_TEXTS = (
    "",
    "nobody recorded this",
    "Zoë O'Brien's antidisestablishmentarianism, at 12_Elm St. costs $3.50 ☃!",
    (_ROOT / "LICENSE").read_text("utf-8"),
)
_MAX_TEXT_TOKENS = 384
_TINY_MPNET = {
    "vocab_size": 40,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 162,
}
_TINY_WHISPER = {
    "vocab_size": 40,
    "d_model": 16,
    "max_source_positions": 50,
    "max_target_positions": 32,
    **{f"{part}_layers": 2 for part in ("encoder", "decoder")},
    **{f"{part}_attention_heads": 2 for part in ("encoder", "decoder")},
    **{f"{part}_ffn_dim": 24 for part in ("encoder", "decoder")},
    **{f"{token}_token_id": 36 for token in ("pad", "bos", "eos", "decoder_start")},
}


def get_source(name: str) -> dict[str, str]:
    """Returns the arguments of `from_pretrained` for the weights config `name`."""
    weights = yaml.safe_load((_ROOT / f"configs/weights/{name}.yaml").read_bytes())
    return {"pretrained_model_name_or_path": weights["repo"], "revision": weights["revision"]}


def embed_tokens(model: Any, token_ids: Any) -> np.ndarray:
    """Returns the normalized mean of the last layer of `model` for `token_ids`, `[1, N]`."""
    mean = model(token_ids).last_hidden_state[0].mean(0)
    return (mean / mean.norm()).numpy()


def save_random_model(model: Any, directory: Path) -> None:
    """Gives `model` random weights in every layer, and saves it in `directory`."""
    for name, weights in model.eval().named_parameters():
        weights.normal_(0, 0.3)
        weights += "norm.weight" in name.lower()
    model.save_pretrained(directory)
    (directory / "generation_config.json").unlink(missing_ok=True)


def store_tiny_references(directory: Path) -> None:
    """Saves a random checkpoint of each model below `directory`, with random inputs and their outputs."""
    import torch
    import transformers

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    encoder = transformers.MPNetModel(transformers.MPNetConfig(**_TINY_MPNET))
    save_random_model(encoder, directory / "mpnet")
    token_ids = torch.randint(2, 40, (1, 150))  # id 1 is the padding
    np.savez(directory / "mpnet/outputs.npz", token_ids=token_ids.numpy(), embedding=embed_tokens(encoder, token_ids))

    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**_TINY_WHISPER))
    save_random_model(model, directory / "whisper")
    samples = np.pad(np.random.default_rng(0).normal(0, 0.1, 12000).astype(np.float32), (0, 4000))
    extractor = transformers.WhisperFeatureExtractor(chunk_length=1)
    features = extractor(samples, sampling_rate=16000, return_tensors="pt").input_features
    token_ids = torch.randint(40, (1, 12))
    output = model(features, decoder_input_ids=token_ids, output_hidden_states=True)
    states = torch.cat(output.encoder_hidden_states).numpy()
    np.savez(
        directory / "whisper/outputs.npz", token_ids=token_ids.numpy(), states=states, logits=output.logits.numpy()
    )


def store_references(path: Path) -> None:
    """Saves at `path` the token ids and embeddings of some texts, and the transcripts and states of `--audio`."""
    import torch
    import transformers

    torch.set_grad_enabled(False)
    results: dict[str, Any] = {"audio": _AUDIO.value, "whisper": _WHISPER.value}
    tokenizer = transformers.AutoTokenizer.from_pretrained(**get_source("mpnet"))
    encoder = transformers.AutoModel.from_pretrained(**get_source("mpnet"))
    for index, text in enumerate(_TEXTS):
        token_ids = tokenizer(text, truncation=True, max_length=_MAX_TEXT_TOKENS, return_tensors="pt").input_ids
        results[f"token_ids_{index}"] = token_ids[0].numpy()
        results[f"embedding_{index}"] = embed_tokens(encoder, token_ids)

    processor = transformers.AutoProcessor.from_pretrained(**get_source(_WHISPER.value))
    model = transformers.WhisperForConditionalGeneration.from_pretrained(**get_source(_WHISPER.value))
    for index, audio_path in enumerate(_AUDIO.value):
        samples, sample_rate = soundfile.read(audio_path, dtype="float32")
        features = processor(samples, sampling_rate=sample_rate, return_tensors="pt").input_features
        token_ids = model.generate(features, language="en", task="transcribe", num_beams=1)
        results[f"text_{index}"] = processor.batch_decode(token_ids, skip_special_tokens=True)[0].strip()
        if index == 0:
            results["states"] = model.model.encoder(features).last_hidden_state[0].numpy()
    np.savez(path, **results)


def compare_with_references(path: Path) -> None:
    """Prints the errors in float32 against the results at `path`."""
    from vpjax.asr.whisper import WhisperModel
    from vpjax.checkpoints import mpnet
    from vpjax.checkpoints.hub import ModelFiles
    from vpjax.config.system import HubWeights
    from vpjax.evaluation.sentence_encoder import SentenceEncoder, tokenize_text
    from vpjax.runtime.mesh import InferenceRuntime

    reference = np.load(path)
    devices = InferenceRuntime("float32")
    weights = HubWeights.from_name("mpnet")
    vocabulary = mpnet.read_vocabulary(ModelFiles(weights, None).get_verified_path("tokenizer.json"))
    for index, embedding in enumerate(SentenceEncoder(weights, devices).embed_texts(_TEXTS)):
        token_ids = tokenize_text(_TEXTS[index], vocabulary)
        is_equal = np.array_equal(token_ids, reference[f"token_ids_{index}"])
        error = np.abs(embedding - reference[f"embedding_{index}"]).max()
        print(f"{len(token_ids)} token ids equal: {is_equal}; greatest error of the embedding {error:.1e}")

    model = WhisperModel(HubWeights.from_name(str(reference["whisper"])), devices)
    waveforms = [soundfile.read(audio_path, dtype="float32")[0] for audio_path in reference["audio"]]
    for index, text in enumerate(model.transcribe(waveforms)):
        print(f"transcript of {len(text.split())} words equal: {text == reference[f'text_{index}']}")
    for states in model.extract_features(waveforms[:1], (model.config.encoder_layers,)):
        expected = reference["states"][: len(states)]
        error = np.linalg.norm(states[:, 0] - expected) / np.linalg.norm(expected)
        print(f"relative error of the encoder's float16 output {error:.1e}")


def main(_: list[str]) -> None:
    """Runs each step whose flag is given."""
    if _TINY.value:
        store_tiny_references(Path(_TINY.value))
    if _STORE.value:
        store_references(Path(_STORE.value))
    if _COMPARE.value:
        compare_with_references(Path(_COMPARE.value))


if __name__ == "__main__":
    app.run(main)
