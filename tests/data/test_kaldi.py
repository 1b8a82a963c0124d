from pathlib import Path

import pytest

from vpjax import UsageError
from vpjax.audio.decode import AudioSource
from vpjax.data.discovery import find_corpus

LISTS = {
    "wav.scp": "r1 a b.wav\nr2 flac -c -d -s c.flac |\n",
    "segments": "u1 r1 0.5 2\nu2 r2 1 -1\n",
    "utt2spk": "u1 s1\nu2 s2\n",
    "text": "u1 HELLO THERE\nu2\n",
}


def read_kaldi(directory, lists, encode=str.encode, **options):
    for name, text in lists.items():
        (directory / name).write_bytes(encode(text))
    return find_corpus(directory, **options)


def get_channels(corpus):
    return [utterance.audio.channel for utterance in corpus.utterances]


def test_encoding_and_whitespace_do_not_change_the_corpus(tmp_path, encode_variant, caplog):
    corpus = read_kaldi(tmp_path, LISTS, encode_variant)
    assert [(utterance.id, utterance.speaker, utterance.audio) for utterance in corpus.utterances] == [
        ("u1", "s1", AudioSource(Path("a b.wav"), 0.5, 2)),
        ("u2", "s2", AudioSource(Path("c.flac"), 1, None)),
    ]
    assert corpus.lists["text"] == {"u1": "HELLO THERE", "u2": ""}
    assert not caplog.messages


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("wav.scp", "r1 a.wav\nr1 b.wav", "line 2: r1 is listed twice"),
        ("wav.scp", "r1,a.wav", "line 1 must hold an id and a path"),
        ("segments", "u1 r1 0,5 2", "'0,5' is not a time"),
        ("segments", "u1 r1 2 1", "doesn't end after"),
        ("segments", "u1 r9 0 1", "r9 is not in wav.scp"),
        ("segments", "u1 r1 0 1 B", "counts from 0, got 'B'"),
        ("reco2file_and_channel", "r1 A\nr2 B", "line 1 must read"),
        ("utt2spk", "u1 Ann Lee", "a key and one value"),
        ("text", "u\x001\x00", "not UTF-8"),
    ],
)
def test_malformed_list_error_names_the_file_and_cause(tmp_path, name, text, cause):
    with pytest.raises(UsageError, match=f"{name}.*{cause}"):
        read_kaldi(tmp_path, LISTS | {name: text})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("text", "u1.wav A\nu2.wav B", r"\(u1\.wav, u2\.wav\), and has no line for u1, u2"),
        ("text", "u1 A\nU2 B", r"\(U2\), and has no line for u2"),
        ("utt2spk", "s1 u1\ns2 u2", r"\(s1, s2\), and has no line for u1, u2"),
        ("spk2gender", "s1 f\ns3 m", r"\(s3\), and has no line for s2"),
        ("reco2file_and_channel", "u1 a A", r"\(u1\), and has no line for r1, r2"),
    ],
)
def test_misspelled_ids_are_an_error_that_names_both_spellings(tmp_path, name, text, cause):
    with pytest.raises(UsageError, match=f"{name} lists ids .*{cause}"):
        read_kaldi(tmp_path, LISTS | {name: text})


@pytest.mark.parametrize(
    ("name", "text", "warning"),
    [
        ("text", "u1 A", "text has no line for these ids of segments: u2."),
        ("text", "u1 A\nu2 B\nu3 C", "text lists ids that are not in segments: u3."),
        ("wav.scp", "r1 a\nr2 b\nr3 c", "segments has no line for these recordings: r3."),
    ],
)
def test_list_for_a_smaller_or_larger_corpus_is_a_warning_that_names_the_ids(tmp_path, caplog, name, text, warning):
    assert len(read_kaldi(tmp_path, LISTS | {name: text}).utterances) == 2
    assert warning in caplog.text


def test_fifth_field_of_segments_counts_channels_from_zero(tmp_path):
    corpus = read_kaldi(tmp_path, {"wav.scp": "r call.wav", "segments": "a r 0 1 0\nb r 0 1 1\nc r 0 1"})
    assert get_channels(corpus) == [0, 1, None]


def test_segments_channel_zero_keeps_the_channel_of_the_pipe(tmp_path):
    corpus = read_kaldi(tmp_path, {"wav.scp": "r sph2pipe -c 2 call.sph |", "segments": "u r 0 1 0"})
    assert get_channels(corpus) == [1]


def test_segments_channel_beyond_a_mono_pipe_is_an_error(tmp_path):
    with pytest.raises(UsageError, match=r"segments, line 1: the channel is 1"):
        read_kaldi(tmp_path, {"wav.scp": "r sph2pipe -c 2 call.sph |", "segments": "u r 0 1 1"})


@pytest.mark.usefixtures("call_samples")
def test_segment_times_count_from_the_start_of_a_trimmed_pipe(tmp_path):
    lists = {"wav.scp": "r sph2pipe -t 0.5:1.5 call.sph |", "segments": "a r 0.25 0.5\nb r 0.5 -1\nc r 0.5 1.2"}
    spans = [(utterance.audio.start, utterance.audio.end) for utterance in read_kaldi(tmp_path, lists).utterances]
    assert spans == [(0.75, 1), (1, 1.5), (1, 1.5)]


@pytest.mark.usefixtures("call_samples")
def test_segment_far_past_a_trimmed_pipe_is_an_error(tmp_path):
    with pytest.raises(UsageError, match=r"segments, line 1: .* cuts to 1 s"):
        read_kaldi(tmp_path, {"wav.scp": "r sph2pipe -t 0:1 call.sph |", "segments": "u r 0 2"})


@pytest.mark.usefixtures("call_samples")
@pytest.mark.parametrize(
    ("entry", "side", "expected_channel"),
    [
        ("call.wav", "A", 0),
        ("call.wav", "b", 1),
        ("call.wav", "1", 0),
        ("flac -cds call.flac |", "2", 1),
        ("sph2pipe -c 2 call.sph |", "B", 1),
        ("sph2pipe -c 2 call.sph |", "A", 1),
        ("sox call.wav -c 1 -t wav - |", "B", None),
        ("mono.wav", "B", None),
        ("mono.wav", "0", None),
    ],
)
def test_reco2file_and_channel_selects_a_channel_only_from_several(tmp_path, entry, side, expected_channel):
    corpus = read_kaldi(tmp_path, {"wav.scp": f"r {entry}", "reco2file_and_channel": f"r call {side}"})
    assert get_channels(corpus) == [expected_channel]


@pytest.mark.usefixtures("call_samples")
def test_ambiguous_side_of_a_stereo_file_is_an_error(tmp_path):
    with pytest.raises(UsageError, match=r"reco2file_and_channel, line 1: .* got '0'"):
        read_kaldi(tmp_path, {"wav.scp": "r call.wav", "reco2file_and_channel": "r call 0"})


@pytest.mark.usefixtures("call_samples")
def test_segments_channel_takes_precedence_over_reco2file_and_channel(tmp_path):
    lists = {"wav.scp": "r call.wav", "reco2file_and_channel": "r call A", "segments": "a r 0 1\nb r 0 1 1"}
    assert get_channels(read_kaldi(tmp_path, lists)) == [0, 1]


def test_audio_track_that_contradicts_a_pipe_is_an_error(tmp_path):
    with pytest.raises(UsageError, match=r"audio_track is 0, but wav\.scp selects track 1 for r"):
        read_kaldi(tmp_path, {"wav.scp": "r ffmpeg -i a.mkv -map 0:a:1 -f wav - |"}, audio_track=0)
