"""Compares the PII tagger's token ids, probabilities and speed with those of `transformers`.

python evaluate/parity/pii_tagger.py --store=out/pii_tagger.npz      # needs PyTorch and `transformers`
python evaluate/parity/pii_tagger.py --compare=out/pii_tagger.npz
python evaluate/parity/pii_tagger.py --tiny=tests/checkpoints/references/privacy_filter

Times are CPU seconds. Run both sides under `taskset -c 0`, so that no thread spins while it waits for another.
"""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from absl import app, flags

_STORE = flags.DEFINE_string("store", None, "The file for the results of `transformers` on the public weights.")
_COMPARE = flags.DEFINE_string("compare", None, "The file that `--store` wrote.")
_TINY = flags.DEFINE_string("tiny", None, "The directory for a tiny checkpoint and its output, for the tests.")

_ROOT = Path(__file__).parents[2]
_SENTENCE = " hello my name is zoë o'brien and i live at 12 Elm Street, so call me on 555-0134 <b>after</b> nine"
_TOKEN_COUNTS = (24, 128, 1024)
_PRECISIONS = ("float32", "bfloat16")
_TINY_SIZES = {
    "vocab_size": 50,
    "pad_token_id": 0,
    "eos_token_id": 0,
    "hidden_size": 16,
    "intermediate_size": 12,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "sliding_window": 5,
    "num_local_experts": 6,
    "num_experts_per_tok": 2,
}


def time_function(function: Callable[[Any], Any], argument: Any) -> tuple[Any, float]:
    """Returns `function(argument)`, and the median CPU seconds of three further calls."""
    result = function(argument)
    seconds = []
    for _ in range(3):
        start_time = time.process_time()
        function(argument)
        seconds.append(time.process_time() - start_time)
    return result, statistics.median(seconds)


def store_tiny_reference(directory: Path) -> None:
    """Saves a random bfloat16 checkpoint in `directory`, with random token ids and their logits in float32."""
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.OpenAIPrivacyFilterForTokenClassification(
        transformers.OpenAIPrivacyFilterConfig(**_TINY_SIZES)
    )
    with torch.no_grad():
        for name, weights in model.named_parameters():
            weights.normal_(0, 1.0 if "gate_up" in name else 0.3)  # large enough to reach the experts' clamps
            weights += "norm" in name
        model.eval().bfloat16().save_pretrained(directory)
        reference = type(model).from_pretrained(directory, dtype=torch.float32)
        token_ids = torch.randint(_TINY_SIZES["vocab_size"], (1, 200))
        logits = reference(token_ids).logits
    np.savez(directory / "outputs.npz", token_ids=token_ids[0].numpy().astype(np.int32), logits=logits[0].numpy())


def store_reference(path: Path) -> None:
    """Saves at `path` a text, its token ids, and the probabilities and times of `transformers` on its prefixes."""
    import torch
    import transformers

    weights = yaml.safe_load((_ROOT / "configs/weights/pii_tagger.yaml").read_bytes())
    source = {"pretrained_model_name_or_path": weights["repo"], "revision": weights["revision"]}
    text = _SENTENCE + " " + (_ROOT / "docs/architecture.md").read_text("utf-8")
    token_ids = transformers.AutoTokenizer.from_pretrained(**source)(text, return_tensors="pt").input_ids
    results = {"text": text, "token_ids": token_ids[0].numpy()}
    for precision in _PRECISIONS:
        model = transformers.AutoModelForTokenClassification.from_pretrained(**source, dtype=getattr(torch, precision))
        for count in _TOKEN_COUNTS:
            with torch.inference_mode():
                output, results[f"{precision}_{count}_seconds"] = time_function(model, token_ids[:, :count])
            results[f"{precision}_{count}"] = output.logits[0].float().softmax(-1).numpy()
    np.savez(path, **results)


def compare_with_reference(path: Path) -> None:
    """Prints the errors against the float32 results at `path`, and the speed-ups at each precision."""
    from scipy import special

    from vpjax.checkpoints import privacy_filter
    from vpjax.checkpoints.mapped_file import MappableModelFiles
    from vpjax.config.system import HubWeights
    from vpjax.redaction.tagger import build_network
    from vpjax.runtime.bucketing import BatchItem
    from vpjax.runtime.mesh import InferenceRuntime

    reference = np.load(path)
    files = MappableModelFiles(HubWeights.from_name("pii_tagger"), None)
    token_ids = np.array(privacy_filter.load_tokenizer(files).encode_ordinary(str(reference["text"])), np.int32)
    print(f"{len(token_ids)} token ids equal: {np.array_equal(token_ids, reference['token_ids'])}")
    config = privacy_filter.read_config(files.get_verified_path("config.json"))
    for precision in _PRECISIONS:
        network = build_network(files.map_file("model.safetensors"), config, InferenceRuntime(precision))
        for count in _TOKEN_COUNTS:
            [logits], seconds = time_function(network, [BatchItem((token_ids[:count],))])
            expected = reference[f"float32_{count}"]
            error = np.abs(special.softmax(logits[:count], axis=1) - expected).max()
            baseline_error = np.abs(reference[f"{precision}_{count}"] - expected).max()
            baseline_seconds = reference[f"{precision}_{count}_seconds"]
            print(
                f"{precision}, {count} tokens: greatest error of a probability {error:.1e} "
                f"(transformers {baseline_error:.1e}); {seconds:.2f} s against {baseline_seconds:.2f} s, "
                f"{baseline_seconds / seconds:.1f}x"
            )


def main(_: list[str]) -> None:
    """Runs each step whose flag is given."""
    if _TINY.value:
        store_tiny_reference(Path(_TINY.value))
    if _STORE.value:
        store_reference(Path(_STORE.value))
    if _COMPARE.value:
        compare_with_reference(Path(_COMPARE.value))


if __name__ == "__main__":
    app.run(main)
