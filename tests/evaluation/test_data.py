"""Finding the sets and trial lists of an evaluation, and another tool's outputs."""

import shutil

import challenge_fixtures
import numpy as np
import pytest
import soundfile
from helpers import SPEECH, needs_speech, write_noise

from vpjax import UsageError
from vpjax.audio.decode import AudioSource
from vpjax.data.corpus import Utterance
from vpjax.evaluation import language, trial_generation
from vpjax.evaluation.data import find_data
from vpjax.evaluation.datasets import group_by_speaker, read_corpus, read_duration, read_kaldi_dataset
from vpjax.evaluation.feature_cache import FeatureCache
from vpjax.evaluation.kaldi_export import write_kaldi_directory
from vpjax.evaluation.precomputed_outputs import PrecomputedOutputs
from vpjax.evaluation.protocol import load_protocol
from vpjax.evaluation.trials import get_list_weights
from vpjax.evaluation.waveforms import load_waveform


def load_data(path, protocol="2024", train=None, seed=0):
    return find_data([path], train, load_protocol(protocol), seed)


@pytest.fixture
def prefix(tmp_path):
    return challenge_fixtures.write_corpus(tmp_path / "data" / "libri_dev")


@pytest.fixture
def mixed_prefix(tmp_path):
    """The 2026 layout, with a mixed-gender list alone."""
    directory = tmp_path / "2026"
    challenge_fixtures.write_set(directory / "libri_dev_enrolls", challenge_fixtures.SPEEDS, [0, 1])
    challenge_fixtures.write_trials(
        directory / "libri_dev_trials_mixed", "fm", [2, 3, 4, 5], spk2gender=challenge_fixtures.format_gender
    )
    return directory / "libri_dev"


def test_2022_selects_the_challenges_sets_and_weights(prefix):
    challenge_fixtures.write_vctk(prefix.with_name("vctk_dev"))
    for name in ("libri_dev_enrolls", "libri_dev_trials_f"):
        shutil.copytree(prefix.with_name(name), prefix.with_name(f"{name}_b1"))
    data = load_data(prefix.parent, "2022")
    vctk_names = [dataset.name.removeprefix("vctk_dev_") for dataset in data.asv_sets[3:]]
    assert vctk_names == ["enrolls", "trials_f_all", "trials_m_all"]
    assert [trial_list.subset for trial_list in data.trial_lists] == ["f", "m", "f", "f_common", "m", "m_common"]
    eers = [12.04, 8.91, 16.00, 17.34, 10.05, 9.89]  # the challenge's own example
    assert get_list_weights(data.trial_lists, load_protocol("2022")) @ eers == pytest.approx(11.81, abs=0.005)


def test_2024_selects_only_librispeech(prefix):
    challenge_fixtures.write_vctk(prefix.with_name("vctk_dev"))
    assert {trial_list.corpus for trial_list in load_data(prefix.parent).trial_lists} == {"libri"}


@pytest.mark.parametrize("seed", [0, 1])
def test_2026_tries_every_enrolled_speaker_against_every_utterance(prefix, mixed_prefix, seed):
    [trial_list] = load_data(prefix, "2026", seed=seed).trial_lists
    [expected_list] = load_data(mixed_prefix, "2026").trial_lists
    assert trial_list.trials == expected_list.trials
    assert len(trial_list.trials) == 4 * 16
    assert not trial_list.is_generated


def test_2026_samples_the_non_targets_of_a_huge_list(prefix, monkeypatch):
    monkeypatch.setattr(trial_generation, "_MAX_PAIRED_TRIALS", 32)
    [trial_list] = load_data(prefix, "2026").trial_lists
    assert (trial_list.is_target.sum(), len(trial_list.trials)) == (16, 48)
    assert trial_list.is_generated


def test_contradictory_2026_list_is_refused_with_the_date_of_the_correction(mixed_prefix):
    with mixed_prefix.with_name("libri_dev_trials_mixed").joinpath("trials").open("a") as file:
        file.write("ann ann-2 nontarget\n")
    with pytest.raises(UsageError, match=r"listed twice.*1 September 2026.*download them again"):
        load_data(mixed_prefix, "2026")


@pytest.mark.parametrize(("protocol", "subsets"), [("2026", ["mixed"]), ("2024", ["f", "m"])])
def test_each_protocol_prefers_its_own_lists(prefix, protocol, subsets):
    challenge_fixtures.write_trials(prefix.with_name("libri_dev_trials_mixed"), "f", [2, 3])
    trial_lists = load_data(prefix, protocol).trial_lists
    assert [trial_list.subset for trial_list in trial_lists] == subsets
    assert not any(trial_list.is_generated for trial_list in trial_lists)


def test_2024_recovers_its_lists_from_a_mixed_list(prefix, mixed_prefix):
    recovered_trials = {trial_list.name: trial_list.trials for trial_list in load_data(mixed_prefix).trial_lists}
    assert recovered_trials == {trial_list.name: trial_list.trials for trial_list in load_data(prefix).trial_lists}


def test_2024_refuses_a_mixed_list_without_genders(mixed_prefix):
    mixed_prefix.with_name("libri_dev_trials_mixed").joinpath("spk2gender").unlink()
    with pytest.raises(UsageError, match=r"mixed-gender list.*--protocol=2026"):
        load_data(mixed_prefix)


@pytest.mark.parametrize("name", ["de_dev", "cn_test", "mls_fr_dev", "mls_spanish_test", "JA_dev", "it/dev"])
def test_set_named_after_another_language_is_refused(tmp_path, name):
    prefix = challenge_fixtures.write_corpus(tmp_path / name)
    for path in (prefix, prefix.parent):
        with pytest.raises(UsageError, match="is not English"):
            load_data(path)


@pytest.mark.parametrize("name", ["en_dev", "it_helpdesk", "german_accented_english", "train-clean-360", "dev"])
def test_english_set_name_is_accepted(tmp_path, name):
    assert language.check_name(name, tmp_path) is None


def test_training_set_named_after_another_language_is_refused(prefix):
    training_directory = challenge_fixtures.write_set(
        prefix.with_name("train_german"), challenge_fixtures.TRAINING_SPEEDS, [0, 1]
    )
    with pytest.raises(UsageError, match="train_german is not English"):
        load_data(prefix, train=training_directory)


@pytest.mark.parametrize(
    "sentence", ["Das hat niemand in einem Raum aufgenommen.", "Nadie ha grabado esta frase.", "誰も録音していない。"]
)
def test_transcripts_in_another_language_are_refused(tmp_path, sentence):
    corpus = challenge_fixtures.write_set(
        tmp_path / "corpus",
        challenge_fixtures.SPEEDS,
        range(3),
        text=lambda speaker, part: f"{speaker}-{part} {sentence}",
    )
    with pytest.raises(UsageError, match="is not English: only"):
        load_data(corpus)


@pytest.mark.parametrize("seed", range(3))
def test_generated_lists_separate_sessions_and_are_reproducible(tmp_path, seed):
    for name in ("Ann Lee/mon/1", "Ann Lee/mon/2", "Ann Lee/tue/1", "bob/1", "bob/2", "bob/3", "eve/only"):
        write_noise(tmp_path / "voices" / f"{name}.wav")
    [trial_list] = load_data(tmp_path / "voices", seed=seed).trial_lists
    assert list(trial_list.enrolments) == ["Ann_Lee", "bob"]
    assert [utterance.id for utterance in trial_list.enrolments["Ann_Lee"]] == ["Ann_Lee_tue_1"]
    assert set(trial_list.utterances).isdisjoint(set().union(*trial_list.enrolments.values()))
    assert (trial_list.is_target.sum(), len(trial_list.trials)) == (4, 10)
    assert trial_list.trials == load_data(tmp_path / "voices", seed=seed).trial_lists[0].trials


@needs_speech
def test_training_sample_has_a_minute_per_speaker():
    groups = group_by_speaker(load_data(SPEECH / "dev").training_set.utterances)
    durations = [sum(map(read_duration, utterances)) for utterances in groups.values()]
    assert len(durations) == 75
    assert 60 <= min(durations) <= max(durations) < 80


@needs_speech
def test_generated_librispeech_lists_separate_genders():
    trial_lists = load_data(SPEECH / "LibriSpeech" / "train").trial_lists
    assert [trial_list.subset for trial_list in trial_lists] == ["f", "m"]


def test_chapters_of_one_reader_are_sessions_of_one_speaker(tmp_path):
    (tmp_path / "wav.scp").write_text("19-198-0000 a.flac\n19-227-0000 b.flac\n")
    (tmp_path / "utt2spk").write_text("19-198-0000 19-198\n19-227-0000 19-227\n")
    labels = [(utterance.speaker, utterance.session) for utterance in read_corpus(tmp_path).utterances]
    assert labels == [("19", "198"), ("19", "227")]


@pytest.mark.parametrize("pattern", ["dev/wav/id1000{}/video/0000{}.wav", "wav48/p22{0}/p22{0}_00{1}.wav"])
def test_linked_nested_corpus_keeps_its_speakers_and_the_links_name(tmp_path, pattern):
    for speaker_index, part in np.ndindex(3, 2):
        write_noise(tmp_path / "real" / pattern.format(speaker_index, part))
    (tmp_path / "link").symlink_to(tmp_path / "real")
    corpus = read_corpus(tmp_path / "link")
    assert corpus.name == "link"
    assert len(group_by_speaker(corpus.utterances)) == 3


@pytest.mark.parametrize(
    ("name", "old_text", "new_text", "cause"),
    [
        ("trials_f/trials", "ann ann-2 target", "ann ann-9 target", "ann-9 is not in its wav.scp"),
        ("trials_f/trials", "ann ann-2 target", "amy ann-2 nontarget", "amy is not enrolled"),
        ("trials_f/trials", "ann ann-2 target", "ann ann-2 nontarget", "disagree on whether ann said ann-2"),
        ("enrolls/enrolls", "ann-0", "ann-7", "enrolls, line 1: ann-7"),
        ("trials_m/utt2spk", "bob-2 bob", "", "no speaker for bob-2"),
    ],
)
def test_contradictory_lists_are_refused(prefix, name, old_text, new_text, cause):
    path = prefix.parent / f"libri_dev_{name}"
    path.write_text(path.read_text().replace(old_text, new_text))
    with pytest.raises(UsageError, match=cause):
        load_data(prefix)


def test_training_on_evaluated_speakers_is_refused(prefix):
    with pytest.raises(UsageError, match="whose speaker ann is also evaluated"):
        load_data(prefix, train=prefix.with_name("libri_dev_trials_f"))


@pytest.fixture
def call_channels(tmp_path):
    """The two channels of one recording, as `AudioSource` objects."""
    soundfile.write(tmp_path / "call.wav", np.random.default_rng(0).uniform(-0.5, 0.5, (16000, 2)), 16000)
    return [AudioSource(tmp_path / "call.wav", 0.25, 0.75, channel=channel) for channel in (0, 1)]


def test_written_kaldi_directory_keeps_each_channel(call_channels, tmp_path):
    audio = {
        Utterance(f"side{index}", audio_source, f"speaker{index}"): audio_source
        for index, audio_source in enumerate(call_channels)
    }
    write_kaldi_directory(tmp_path / "lists", audio)
    for utterance, audio_source in zip(read_kaldi_dataset(tmp_path / "lists").utterances, call_channels, strict=True):
        np.testing.assert_allclose(load_waveform(utterance.audio), load_waveform(audio_source), atol=1e-4)


def test_feature_cache_keeps_channels_apart(call_channels, tmp_path):
    cache = FeatureCache(tmp_path / "features", batch_seconds=10, progress=False)
    cached = cache.get_features("Test", "", call_channels, lambda batch: [{"samples": samples} for samples in batch])
    for features, audio_source in zip(cached, call_channels, strict=True):
        np.testing.assert_array_equal(features["samples"], load_waveform(audio_source))


@pytest.fixture
def copied_sets(prefix):
    """The original sets. Each has a copy with the suffix `_b2`, whose wav.scp still lists the originals."""
    datasets = load_data(prefix).asv_sets
    for dataset in datasets:
        shutil.copytree(dataset.kaldi_directory, f"{dataset.kaldi_directory}_b2")
    return datasets


def test_precomputed_files_take_precedence_over_wav_scp(prefix, copied_sets):
    audio = PrecomputedOutputs(prefix.parent, None, copied_sets).locate_audio(copied_sets[1])
    assert {audio_source.path.parent for audio_source in audio.values()} == {
        prefix.with_name("libri_dev_trials_f_b2") / "wav"
    }


def test_missing_precomputed_file_is_refused(prefix, copied_sets):
    (prefix.with_name("libri_dev_trials_f_b2") / "wav" / "eve-3.wav").unlink()
    with pytest.raises(UsageError, match=r"lacks 1 utterance.*eve-3"):
        PrecomputedOutputs(prefix.parent, None, copied_sets).locate_audio(copied_sets[1])


def test_precomputed_directory_without_audio_is_read_through_wav_scp(prefix, copied_sets, tmp_path):
    directory = prefix.with_name("libri_dev_trials_f_b2")
    shutil.move(directory / "wav", tmp_path / "elsewhere")
    lines = [f"{name} {tmp_path}/elsewhere/{name}.wav\n" for name in copied_sets[1].utterances_by_id]
    (directory / "wav.scp").write_text("".join(lines))
    audio = PrecomputedOutputs(prefix.parent, None, copied_sets).locate_audio(copied_sets[1])
    assert {audio_source.path.parent for audio_source in audio.values()} == {tmp_path / "elsewhere"}


def test_ambiguous_suffix_is_refused(prefix, copied_sets):
    prefix.with_name("libri_dev_enrolls_b3").mkdir()
    with pytest.raises(UsageError, match="Choose one with --suffix"):
        PrecomputedOutputs(prefix.parent, None, copied_sets)


def test_copied_wav_scp_is_not_taken_for_anonymized_audio(prefix, tmp_path):
    datasets = load_data(prefix).asv_sets
    for name in ("libri_dev_enrolls", "libri_dev_enrolls.private"):
        (tmp_path / "out" / name).mkdir(parents=True)
    shutil.copy(datasets[0].kaldi_directory / "wav.scp", tmp_path / "out" / "libri_dev_enrolls")
    with pytest.raises(UsageError, match="libri_dev_enrolls lacks 8 utterance"):
        PrecomputedOutputs(tmp_path / "out", None, datasets).locate_audio(datasets[0])


def test_corpus_anonymized_as_a_whole_is_found_beside_itself(tmp_path):
    for name in ("ann/1", "ann/2", "bob/1", "bob/2"):
        write_noise(tmp_path / "voices" / f"{name}.flac")
        write_noise(tmp_path / "voices_anon" / f"{name}.wav")
    datasets = load_data(tmp_path / "voices").asv_sets
    audio = PrecomputedOutputs(tmp_path, None, datasets).locate_audio(datasets[0])
    assert len(audio) == 2
    for utterance, audio_source in audio.items():
        assert audio_source.path == tmp_path / "voices_anon" / f"{utterance.id.replace('_', '/')}.wav"
