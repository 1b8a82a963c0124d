"""An evaluation checks its inputs before it anonymizes anything."""

import errno
import shutil
import sys
import tempfile

import challenge_fixtures
import pytest
from helpers import write_noise

import vpjax
from vpjax import cli


@pytest.fixture
def assert_refused(evaluate_with_fakes, fake_system, workdir):
    """Asserts that an evaluation with `options` raises a `UsageError` that matches `pattern`, before any work."""

    def check_refusal(pattern, **options):
        with pytest.raises(vpjax.UsageError, match=pattern):
            evaluate_with_fakes(**options)
        assert not fake_system.recording_names
        assert not list(workdir.glob("systems/*/anonymized"))

    return check_refusal


def test_emotion_lists_without_audio_are_refused_with_the_remedy(assert_refused, data_prefix):
    shutil.rmtree(data_prefix.with_name("IEMOCAP_test") / "wav")
    assert_refused(r"(?s)2 of the 2 utterances of IEMOCAP_test.*no such file.*--set=protocol\.emotion\.sets=\[\]")


@pytest.mark.slow
def test_emotion_sets_without_audio_can_be_left_out(evaluate_with_fakes, data_prefix):
    shutil.rmtree(data_prefix.with_name("IEMOCAP_test") / "wav")
    assert evaluate_with_fakes(overrides=["protocol.emotion.sets=[]"])["emotion"] == {}


@pytest.mark.parametrize("set_name", ["libri_dev_enrolls", "libri_dev_trials_m", "train", "IEMOCAP_dev"])
@pytest.mark.parametrize("content", [None, b"", b"not audio"])
def test_unreadable_file_in_any_set_is_refused(assert_refused, data_prefix, set_name, content):
    path = max(data_prefix.with_name(set_name).glob("wav/*"))
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    assert_refused(str(path))


def test_truncated_file_with_a_valid_header_is_refused(assert_refused, data_prefix):
    path = data_prefix.with_name("train") / "wav" / "t3-3.wav"
    path.write_bytes(path.read_bytes()[:200])
    assert_refused(r"t3-3\.wav")


@pytest.mark.parametrize("is_missing", [True, False])
def test_another_tools_training_set_is_checked_first(assert_refused, data_prefix, tmp_path, is_missing):
    shutil.copytree(data_prefix.parent, tmp_path / "outputs")
    path = tmp_path / "outputs" / "train" / "wav" / "t2-0.wav"
    path.write_text("damaged")
    if is_missing:
        path.unlink()
    assert_refused("lacks 1 utterance" if is_missing else "the anonymized train", anonymized=tmp_path / "outputs")


def test_id_that_cannot_name_a_file_is_refused(assert_refused, data_prefix):
    for name in ("wav.scp", "utt2spk", "text", "utt2emo"):
        path = data_prefix.with_name("IEMOCAP_test") / name
        path.write_text(path.read_text().replace("e2-9 ", "e2/9 "))
    assert_refused("the id e2/9 has a slash")


def test_emotion_fold_with_one_training_class_is_refused(assert_refused, data_prefix):
    data_prefix.with_name("IEMOCAP_dev").joinpath("utt2emo").write_text("e1-0 sad\ne1-9 sad\n")
    assert_refused("two or more emotions outside fold e2")


def test_workdir_below_a_file_is_refused(assert_refused, tmp_path):
    (tmp_path / "file").touch()
    assert_refused("can't be written: Not a directory", workdir=tmp_path / "file" / "work")


def test_read_only_workdir_is_refused(assert_refused, monkeypatch):
    def refuse_file(**_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse_file)
    assert_refused("can't be written: Read-only file system")


def test_workdir_with_another_programs_results_is_refused(assert_refused, workdir):
    workdir.mkdir()
    (workdir / "results.json").write_text("mine")
    assert_refused("would be lost")


def test_damaged_results_of_another_system_are_refused(assert_refused, workdir):
    path = workdir / "systems" / "other" / "results" / "2024" / "results.json"
    path.parent.mkdir(parents=True)
    path.write_text("{")
    assert_refused(r"results\.json is damaged")


def test_workdir_inside_a_corpus_is_refused(assert_refused, tmp_path):
    for name in ("ann/1", "ann/2", "bob/1", "bob/2"):
        write_noise(tmp_path / "voices" / f"{name}.wav")
    assert_refused("inside the corpus", data=tmp_path / "voices", workdir=tmp_path / "voices")


def test_retraining_without_array_record_is_refused(assert_refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "array_record.python.array_record_module", None)
    assert_refused(r"needs ArrayRecord.*attackers\.trained=\[\]", overrides=["protocol.attackers.trained=[attacker]"])


@pytest.mark.parametrize(
    ("module", "extra", "options"),
    [
        ("parselmouth", "praat", {}),
        ("whisper_normalizer.english", "whisper", {"overrides": ["protocol.recognizer.normalization=whisper"]}),
        ("onnxruntime", "onnx", {"attackers": ["model.onnx"]}),
    ],
)
def test_missing_extra_is_refused(assert_refused, monkeypatch, tmp_path, module, extra, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.onnx").touch()
    monkeypatch.setitem(sys.modules, module, None)
    assert_refused(rf"vpjax\[{extra}\]", **options)


@pytest.mark.parametrize("option", ["data", "workdir", "anonymized", "train", "config", "protocol", "weights_dir"])
def test_url_in_an_option_is_refused(assert_refused, monkeypatch, tmp_path, option):
    monkeypatch.chdir(tmp_path)
    assert_refused("is a URL", **{option: "gs://bucket/name"})
    assert not (tmp_path / "gs:").exists()


def test_url_as_an_attacker_is_refused(assert_refused):
    assert_refused("is a URL", attackers=["gs://bucket/model.onnx"])


@pytest.mark.parametrize(
    "override",
    [
        "attackers.pretrained=['gs://bucket/model']",
        "attackers.trained=['gs://bucket/a.yaml']",
        "emotion.sets=['gs://bucket/set']",
        "recognizer.model=gs://bucket/model",
        "training.whole=['gs://bucket/train']",
    ],
)
def test_url_in_the_protocol_is_refused(assert_refused, override):
    assert_refused("is a URL", overrides=[f"protocol.{override}"])


@pytest.mark.slow
def test_untranscribed_speech_has_a_warning_about_its_language(evaluate_with_fakes, tmp_path):
    corpus = challenge_fixtures.write_set(tmp_path / "corpus", challenge_fixtures.SPEEDS, range(6))
    (corpus / "text").unlink()
    results = evaluate_with_fakes(corpus)
    assert results["splits"]["all"]["utility"]["wer_percent"] is None
    assert any("the language is unchecked" in warning for warning in results["warnings"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "either --config"),
        (["--anonymized=.", "--keep=words"], "no --keep"),
        (["--config=mcadams", "--set=protocol.atackers.epochs=1"], "atackers: unknown key"),
        (["--config=mcadams", "--protocol=2023"], "2022, 2024, 2026"),
        (["--config=mcadams", "--attacker=missing.onnx"], "missing.onnx is not a file"),
        (["--config=mcadams", "--set=protocol.attackers.trained=[conformer]"], "doesn't train a speaker model"),
        (["--config=mcadams", "--set=protocol.recognizer.model=conformer_phones"], "writes phones"),
        (["--config=mcadams", "--suffix=/../x"], "suffix"),
        (["--config=mcadams", "--seed=-1"], "seed"),
    ],
)
def test_invalid_flag_exits_with_a_usage_error(data_prefix, workdir, capsys, flags, cause):
    assert cli.run(["evaluate", f"--data={data_prefix}", f"--workdir={workdir}", *flags]) == 2
    assert cause in capsys.readouterr().err
    assert not (workdir / "systems").exists()
