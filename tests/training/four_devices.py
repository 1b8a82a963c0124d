"""Compares a model's training and inference on one device and on four. `test_parallel.py` runs it as a script."""

import json
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import tiny_models
from sine_teacher import SineTeacher

import vpjax
from vpjax.checkpoints import exports
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.training import dataset, sharding, teacher
from vpjax.training.loop import TrainingLoop
from vpjax.training.preemption import PreemptionHandler
from vpjax.training.tasks import build_task, load_config


def compute_relative_distance(expected_tree, actual_tree):
    expected = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(expected_tree)])
    actual = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(actual_tree)])
    expected_norm = max(np.linalg.norm(expected), 1e-30)  # some models' statistics never change
    return float(np.linalg.norm(expected - actual) / expected_norm)


def train_two_steps(name, data_dir, devices):
    """Returns the task, the final state, and the change in each collection of variables."""
    # Adam would amplify the rounding error of a zero gradient to a full step.
    overrides = ["optimizer={kind: sgd, rate: 0.01, warmup_steps: 0}"]
    if name not in ("wgan_qc", "xvector"):
        overrides.append("optimizer.accumulation=2")
    if name == "hifigan":
        overrides.append("loss.adversarial_after=0")
    config = load_config(name, tiny_models.OVERRIDES[name] + overrides)
    mesh = sharding.TrainingMesh("float32", shard_state=True, devices=devices)
    task = build_task(config, dataset.select_examples(data_dir, config.data), mesh, False)
    loop = TrainingLoop(task, config, mesh)
    initial_state = loop.create_initial_state()
    initial_variables = jax.tree.map(np.array, initial_state["variables"])

    state = loop.run_steps(initial_state, range(1, 3), None, lambda *_: None, PreemptionHandler()).state

    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(initial_state)), "the state was not donated"
    changes = jax.tree.map(np.subtract, mesh.gather_to_host(state["variables"]), initial_variables)
    if "generator" in changes:
        changes = {
            f"{network}/{collection}": arrays
            for network, collections in changes.items()
            for collection, arrays in collections.items()
        }
    return task, state, changes


def export_model(task, state, directory):
    metadata, variables = task.export_model(state["variables"])
    exports.save_export(directory / "model.safetensors", metadata, variables, {})


def run_distilled_generator(directory):
    module, variables = vpjax.load_model(directory)

    def synthesize(variables, lengths, normalized, f0_hz, summary):
        controls = module.bind(variables).predict_controls(normalized, summary, f0_hz, 0 * lengths, lengths)
        return abs(controls.harmonic_spectrum), controls.noise_envelope, controls.noise_filter

    runtime = InferenceRuntime("float32")
    run_items = runtime.build_batched_function(synthesize, runtime.replicate_variables(variables), Buckets(32, 32))
    rng = np.random.default_rng(0)
    return run_items(
        [
            BatchItem((rng.standard_normal((length, 4), np.float32), np.full(length, 150.0)), (np.zeros(3),))
            for length in range(27, 33)
        ]
    )


def run_inference(name, directory, data_dir):
    audio_paths = sorted(data_dir.parent.glob("voices/speaker0/*.wav"))
    if name == "distilled_generator":
        return run_distilled_generator(directory)
    if name == "f0":
        return vpjax.F0Predictor(directory, precision="float32").predict(audio_paths, np.eye(len(audio_paths), 512))
    if name == "hifigan":
        vocoder = vpjax.Vocoder(directory, precision="float32")
        return vocoder.render(vocoder.analyze(audio_paths))
    if name in ("acoustic", "cbhg"):
        converter = vpjax.VoiceConverter(directory, precision="float32")
        embeddings = np.eye(len(audio_paths), converter.metadata.voice_size)
        return [frames.mel for frames in converter.convert(audio_paths, embeddings)]
    if name == "fastspeech2":
        tts = vpjax.TextToSpeech(directory, precision="float32")
        return [frames.mel for frames in tts.speak(tiny_models.TRANSCRIPTS, np.eye(3, 512))]
    if name.startswith("conformer"):
        return [
            (transcript.embedding, transcript.confidence, [ord(character) / 100 for character in transcript.text])
            for transcript in vpjax.Transcriber(directory, precision="float32").transcribe(audio_paths)
        ]
    return vpjax.SpeakerModel(directory, precision="float32").embed(audio_paths)


def main(name, data_dir, output_directory):
    sharding._MIN_SHARDED_ELEMENTS = 512  # so that tiny models are sharded too
    teacher.Teacher = SineTeacher  # Kokoro would take minutes to speak the corpus
    one_device = jax.devices()[:1]
    single_task, single_state, single_changes = train_two_steps(name, data_dir, one_device)
    sharded_task, sharded_state, sharded_changes = train_two_steps(name, data_dir, jax.devices())

    distances = {}
    for collection, changes in single_changes.items():
        if collection.endswith("params"):
            assert any(map(np.any, jax.tree.leaves(changes))), f"{collection} did not change"
        distances[collection] = compute_relative_distance(changes, sharded_changes[collection])

    export_model(single_task, single_state, output_directory)
    if name == "wgan_qc":
        expected_outputs = vpjax.EmbeddingGenerator(output_directory).sample(8, np.random.default_rng(0))
        export_model(sharded_task, sharded_state, output_directory)
        actual_outputs = vpjax.EmbeddingGenerator(output_directory).sample(8, np.random.default_rng(0))
    else:
        with mock.patch.object(jax, "local_devices", return_value=one_device) as get_local_devices:
            expected_outputs = run_inference(name, output_directory, data_dir)
        assert get_local_devices.called
        actual_outputs = run_inference(name, output_directory, data_dir)
    distances["inference"] = compute_relative_distance(expected_outputs, actual_outputs)

    sharded_array_count = sum(not leaf.sharding.is_fully_replicated for leaf in jax.tree.leaves(sharded_state))
    print(json.dumps({"distances": distances, "sharded_array_count": sharded_array_count}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
