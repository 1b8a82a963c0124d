from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from vpjax import AudioError, UsageError
from vpjax.audio.decode import AudioSource
from vpjax.data.wav_scp import parse_entry

pytestmark = pytest.mark.usefixtures("call_samples")

LEFT = [0]
RIGHT = [1]
BOTH = [0, 1]
# The entry, the channels that it yields, and its start and end in seconds.
SUPPORTED_PIPES = [
    ("cat call.wav |", BOTH, 0, 2),
    ("flac -c -d -s call.flac |", BOTH, 0, 2),
    ("flac -dcs call.flac | sox -t wav - -t wav - remix 2 |", RIGHT, 0, 2),
    ("wav-copy call.wav - |", BOTH, 0, 2),
    ("sph2pipe -f wav call.sph |", BOTH, 0, 2),
    ("sph2pipe -f wav -p -c 1 call.sph |", LEFT, 0, 2),
    ("$KALDI_ROOT/tools/sph2pipe_v2.5/sph2pipe -c2 -pf rif call.sph|", RIGHT, 0, 2),
    ("sph2pipe call.sph -c 2 -f wav |", RIGHT, 0, 2),
    ("sph2pipe -f wav -t 0.5:1.25 -c 2 call.sph |", RIGHT, 0.5, 1.25),
    ("sph2pipe -f wav -t 0.5: call.sph |", BOTH, 0.5, 2),
    ("sph2pipe -f wav -t :300 call.sph |", BOTH, 0, 2),
    ("sph2pipe -f wav -s 4000:8000 call.sph |", BOTH, 0.5, 1),
    ("sph2pipe -f wav -p -c 2 call.sph | sox -t wav - -r 16k -t wav - |", RIGHT, 0, 2),
    ("sph2pipe -f wav -c 2 call.sph | sox -R -t wav -r 8000 -c 1 - -c 1 -t wav - rate 16000 dither |", RIGHT, 0, 2),
    ("sph2pipe -f wav -t 0.5:1.5 call.sph | sox - -t wav - trim 0.25 5 remix 1 |", LEFT, 0.75, 1.5),
    ("sox call.wav -r 16000 -t wav - downsample |", BOTH, 0, 2),
    ("/usr/bin/sox call.wav -t wav -R -b 16 - |", BOTH, 0, 2),
    ("sox call.wav -t wav - remix 2 |", RIGHT, 0, 2),
    ("sox -V1 call.wav --channels=1 --rate 16000 -t wav - remix 2 rate -v |", RIGHT, 0, 2),
    ("sox call.wav -t wav - trim 0.5 1 |", BOTH, 0.5, 1.5),
    ("sox call.wav -t wav - trim 0:00.5 =1 |", BOTH, 0.5, 1),
    ("sox call.wav -t wav - trim 4000s 300 |", BOTH, 0.5, 2),
    ("sox call.wav -t wav - rate 16k trim 4000s |", BOTH, 0.25, 2),
    ("sox -c 1 -t wavpcm -e signed-integer mono.wav -t wavpcm - |", RIGHT, 0, 2),
    ("ffmpeg -v 8 -i call.flac -f wav -acodec pcm_s16le -|", BOTH, 0, 2),
    ("ffmpeg -nostdin -i call.wav -vn -ar 16000 -f wav pipe:1 2>/dev/null |", BOTH, 0, 2),
    ("ffmpeg -i call.wav -map_channel 0.0.1 -f wav - |", RIGHT, 0, 2),
    ("ffmpeg -i call.wav -af 'pan=mono|c0=c1' -ac 1 -f wav - |", RIGHT, 0, 2),
    ('ffmpeg -i call.wav -filter:a "pan=1c|c0=FL,aresample=16000" -f wav - |', LEFT, 0, 2),
    ("ffmpeg -i call.wav -af channelmap=1 -f wav - |", RIGHT, 0, 2),
    ("ffmpeg -ss 0.5 -t 1 -i call.wav -f wav - |", BOTH, 0.5, 1.5),
    ("ffmpeg -i call.wav -ss 500ms -to 00:00:01 -f wav - |", BOTH, 0.5, 1),
    ("ffmpeg -ss 0.5 -i call.wav -ss 0.25 -to 1 -f wav - |", BOTH, 0.75, 1.5),
    ("ffmpeg -loglevel warning -i call.wav -f sox - | sox -t sox - -c 1 -t wav - remix 2 |", RIGHT, 0, 2),
    ("cat call.wav | ffmpeg -i pipe:0 -t 60 -f wav - |", BOTH, 0, 2),
]
DOWNMIX_PIPES = [
    "sox call.wav -c 1 -t wav - |",
    "sox call.wav -t wav - channels 1 |",
    "sox call.wav -t wav - remix - |",
    "sox call.wav -t wav - remix 1,2 |",
    "sox call.wav -t wav - remix 1-2 | sox - -t wav - remix 1 |",
    "ffmpeg -i call.wav -ac 1 -f wav - |",
    "ffmpeg -i call.wav -af 'pan=mono|c0=0.5*c0+0.5*c1' -f wav - |",
]
HEADERLESS_PIPES = [
    ("sox -t raw -r 8000 -e mu-law -b 8 -c 2 call.raw -t wav - remix 2 |", "ULAW", "LITTLE"),
    ("sox -t ul -c 2 call.raw -t wav - remix 2 |", "ULAW", "LITTLE"),
    ("cat call.raw | sox -t raw -r 8k -e a-law -c 2 - -t wav - remix 2 |", "ALAW", "LITTLE"),
    ("sox -r 8000 -e signed -b 16 -c 2 -B call.raw -t wav - remix 2 |", "PCM_16", "BIG"),
    ("ffmpeg -f mulaw -ar 8000 -ac 2 -i call.raw -af 'pan=mono|c0=c1' -f wav - |", "ULAW", "LITTLE"),
    ("ffmpeg -f s16be -ar 8000 -ac 2 -i call.raw -af 'pan=mono|c0=c1' -f wav - |", "PCM_16", "BIG"),
]


def parse_first_line(entry):
    return parse_entry(entry, "wav.scp, line 1")


def decode_entry(entry):
    with parse_first_line(entry).open() as stream:
        return stream.to_array()


@pytest.mark.parametrize(("entry", "channels", "start", "end"), SUPPORTED_PIPES)
def test_pipe_yields_the_named_channels_and_time_range(call_samples, entry, channels, start, end):
    np.testing.assert_array_equal(decode_entry(entry), call_samples[round(start * 8000) : round(end * 8000), channels])


@pytest.mark.parametrize("entry", DOWNMIX_PIPES)
def test_pipe_to_mono_yields_the_mean_of_the_channels(call_samples, entry):
    np.testing.assert_allclose(decode_entry(entry), call_samples.mean(1, keepdims=True), atol=1e-7)


@pytest.mark.parametrize(("entry", "subtype", "endian"), HEADERLESS_PIPES)
def test_input_options_describe_a_headerless_file(call_samples, entry, subtype, endian):
    soundfile.write("call.raw", call_samples, 8000, subtype, endian)
    np.testing.assert_allclose(decode_entry(entry), call_samples[:, RIGHT], atol=0.01)


def test_sox_rate_before_the_input_overrides_the_header():
    with parse_first_line("sox -r 16000 mono.wav -t wav - trim 0.5 |").open() as stream:
        assert (stream.sample_rate, len(stream.to_array())) == (16000, 8000)


def test_sox_rate_that_repeats_the_header_sets_no_option():
    assert parse_first_line("sox -r 8000 mono.wav -t wav - |") == AudioSource(Path("mono.wav"))


@pytest.mark.parametrize("entry", ["x y", '"x y"', "flac -c -d -s 'x y' |", "sox x\\ y -t wav - |", 'cat "x y" |'])
def test_path_may_contain_spaces(entry):
    assert parse_first_line(entry) == AudioSource(Path("x y"))


@pytest.mark.parametrize("template", ["{}", "wav-copy {} - |"])
def test_archive_offset_yields_only_the_embedded_wav(call_samples, template):
    first = b"u1 " + Path("call.wav").read_bytes() + b"u2 "
    Path("wav.ark").write_bytes(first + Path("mono.wav").read_bytes() + b"u3 " + Path("call.wav").read_bytes())
    np.testing.assert_array_equal(decode_entry(template.format(f"wav.ark:{len(first)}")), call_samples[:, RIGHT])


def test_existing_file_whose_name_ends_like_an_offset_is_a_plain_path():
    Path("mono.wav").rename("10:30")
    assert parse_first_line("10:30") == AudioSource(Path("10:30"))


@pytest.mark.parametrize(("option", "track"), [("-map 0:a:1", 1), ("-map 0:2", 1), ("-map_channel 0.1.0", 0)])
def test_ffmpeg_map_counts_audio_tracks_without_the_video(option, track):
    with av.open("video.mkv", "w") as container:
        container.add_stream("ffv1", rate=1, width=16, height=16)
        audio_streams = [container.add_stream("pcm_s16le", rate=8000, layout="mono") for _ in range(2)]
        for audio_stream in audio_streams:
            frame = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
            frame.rate = 8000
            frame.pts = 0
            container.mux(audio_stream.encode(frame))
    assert parse_first_line(f"ffmpeg -i video.mkv {option} -f wav - |").track == track


def test_channel_that_the_file_lacks_fails_that_file_alone():
    with pytest.raises(AudioError, match="channel 2"):
        decode_entry("sph2pipe -f wav -c 2 mono.wav |")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("|", "a command is empty"),
        ("cat 'call.wav |", "unclosed quotation mark"),
        ("cat call.wav mono.wav |", "one input"),
        ("cat call.wav | cat mono.wav |", "not the output of the command before"),
        ("cat $DATA/call.wav |", "needs expansion by a shell"),
        ("flac -c -d -s call.flac; touch created |", "`;` needs a shell"),
        ("flac -cds $(touch created) |", "needs a shell"),
        ("flac -cds --skip=100 |", "--skip=100"),
        ("cat call.wav | wav-reverberate --shift-output=true - - |", "the program wav-reverberate"),
        ("sph2pipe -h header call.sph |", "option -h"),
        ("sph2pipe -c 3 call.sph |", "got '3'"),
        ("sph2pipe -t 2:1 call.sph |", "is empty"),
        ("sph2pipe -c 2 call.sph | sox - -t wav - remix 2 |", "from a mono stream"),
        ("sox call.wav -t wav - speed 0.9 |", "effect speed"),
        ("sox call.wav -t wav - remix 1 highpass 100 |", "effect highpass"),
        ("sox call.wav -t wav - remix 2 1 |", "remix 2 1"),
        ("sox call.wav -t wav - remix 1v0.1,2 |", "remix 1v0.1,2"),
        ("sox call.wav -t wav - remix 1,3 |", "channels 1, 3 out of 2"),
        ("sox call.wav -t wav - trim 0 -1 |", "got '-1'"),
        ("sox call.wav -t wav - trim 0 0.5 0.5 |", "trim 0 0.5 0.5"),
        ("sox --vol 0.5 call.wav -t wav - |", "option --vol"),
        ("sox call.wav mono.wav -t wav - |", "also names mono.wav"),
        ("sox call.wav -t gsm - | sox -t gsm - -t wav - |", "output type gsm"),
        ("sox -c 1 call.wav -t wav - |", "misread its 2 channel"),
        ("sox -e mu-law call.wav -t wav - |", "contradicts its header"),
        ("sox -t raw -r 8000 -b 8 call.raw -t wav - |", "one supported encoding"),
        ("sox call.wav -r 16k -t wav - | sox -r 8k - -t wav - |", "overrides the rate"),
        ("ffmpeg -i call.wav -af atempo=1.1 -f wav - |", "filter `atempo=1.1`"),
        ("ffmpeg -i call.wav -af 'pan=mono|c0=c0-c1' -f wav - |", "filter `pan"),
        ("ffmpeg -i call.wav -i mono.wav -f wav - |", "argument -i"),
        ("ffmpeg -i call.wav -map_channel 0.0.1 -map_channel 0.0.0 -f wav - |", "more than one"),
        ("ffmpeg -f concat -i list.txt -f wav - |", "input format concat"),
        ("ffmpeg -i call.wav -f mp3 - |", "output format mp3"),
        ("ffmpeg -i call.wav -f wav - -t 1 |", "follows the output"),
        pytest.param(f"cat {'a' * 20000} |", "longer than", id="too_long"),
    ],
)
def test_pipe_that_cannot_be_reproduced_is_refused_with_its_line_and_cause(entry, cause):
    with pytest.raises(UsageError, match=r"wav\.scp, line 1: vpjax runs no commands") as error:
        parse_first_line(entry)
    assert cause in str(error.value)
    assert not Path("created").exists()


@pytest.mark.parametrize("template", ["{}", "{}:12", "cat {} |", "ffmpeg -i {} -f wav - |", "sox {} -t wav - |"])
def test_url_is_refused_with_its_line(template):
    with pytest.raises(UsageError, match=r"wav\.scp, line 1: gs://bucket/a\.wav.* is a URL"):
        parse_first_line(template.format("gs://bucket/a.wav"))
