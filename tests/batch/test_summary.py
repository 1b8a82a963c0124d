"""A job's summary states its method and risks, and holds nothing that the user wrote."""

import pytest

import vpjax
from vpjax.batch.summary import format_summary
from vpjax.config.loader import list_bundled_configs
from vpjax.config.system import HubWeights, load_config, serialize_config

REDACTION = {"redact": "auto", "redaction": {"kinds": None, "allow": [], "terms": [], "replacement": "tone"}}


def build_summary(name="cascade", changes=None, **options):
    config = serialize_config(load_config(name)) | (changes or {})
    return format_summary(config, **{"status_counts": {"ok": 1}, "audio_seconds": 1.0} | options)


@pytest.mark.parametrize("name", list_bundled_configs("."))
def test_bundled_system_is_described_on_one_page_with_its_warning(name):
    text = build_summary(name)

    assert f"| vpjax | {vpjax.__version__} |" in text
    assert "your own" not in text
    assert len(text.split()) < 600
    assert ("research baseline" in text) == bool(load_config(name).privacy_warning)


def test_public_models_are_listed_with_revisions_only_where_they_run():
    parakeet = HubWeights.from_name("parakeet")

    assert f"`{parakeet.repo}`, revision `{parakeet.revision[:12]}`" in build_summary("cascade")
    assert parakeet.repo in build_summary("ims")
    assert parakeet.repo not in build_summary("ims", {"through": "phones"})
    assert parakeet.repo not in build_summary("pool")


def test_counts_are_reported():
    counts = {"ok": 12, "doubtful": 3, "failed": 0}

    text = build_summary(changes=REDACTION, status_counts=counts, audio_seconds=3725.4, removed_span_count=41)

    assert "| Files: converted | 12 |" in text
    assert "words may be wrong or missing | 3 |" in text
    assert "error" not in text
    assert "| 1 h 2 min 5 s |" in text
    assert "| Passages removed | 41 |" in text


@pytest.mark.parametrize("name", ["cascade", "ims", "pool", "f0_regressor", "mcadams"])
@pytest.mark.parametrize(
    "secret",
    [
        "/home/jane/model",
        "jane",
        "jane.models:Voice",
        {"repo": "jane/asr", "revision": "0" * 40},
        {"repo": "nvidia/parakeet-ctc-0.6b", "revision": "jane"},
    ],
)
def test_nothing_that_the_user_wrote_is_shown(name, secret):
    model_keys = ["diarizer", "redactor", "recognizer", "phone_recognizer", "synthesizer", "vocoder", "speaker_pool"]
    changes = dict.fromkeys([*model_keys, "pitch_regressor", "scope", "key", "weights_dir", "jane"], secret) | {
        "speaker_models": [secret],
        "gan": {"model": secret},
        "options": {"voice": {"jane": "jane"}},
        "source_digests": {"jane": "jane"},
        "diarize": "auto",
        "redact": "auto",
        "redaction": {"kinds": ["person", "jane"], "allow": ["jane"], "terms": ["jane"], "replacement": "jane"},
    }

    text = build_summary(name, changes, status_counts={"jane": 1})

    assert "jane" not in text
    assert "your own" in text


def test_users_transform_is_unnamed_and_unmeasured():
    text = build_summary("jane.transforms:Whisper")

    assert "jane" not in text
    assert "not known whether your own component hides" in text
    assert "No part of the original sound" not in text


@pytest.mark.parametrize(
    ("changes", "options", "expected"),
    [
        ({}, {"keeps_picture": True}, "Faces"),
        ({}, {"keeps_names": True}, "names are unchanged"),
        ({}, {"has_captions": True}, "searchable"),
        ({}, {"is_reviewed": True}, "saved for a person to correct"),
        ({"keep": "timing"}, {}, "Rhythm and exact length"),
        ({"keep": "prosody"}, {}, "intonation"),
        ({"level": "speaker"}, {}, "identifies them all"),
        ({"voice": "noise"}, {}, "depends on the original one"),
        ({"voice": "a.b:C"}, {}, "not known whether"),
        ({"redact": "none"}, {}, "not removed automatically"),
        ({"redaction": {"kinds": ["person", "phone", "email", "account"]}}, {}, "for addresses and dates of birth."),
        ({"redaction": {"allow": ["x"]}}, {}, "exempt"),
        ({"redaction": {"terms": ["x"]}}, {}, "and the words on a list"),
        ({"redaction": {"replacement": "silence"}}, {}, "with silence"),
        ({"diarize": "auto", "diarizer": "a.b:C"}, {}, "wrong speaker"),
    ],
)
def test_statement_follows_from_its_setting(changes, options, expected):
    baseline = REDACTION | {"diarize": "none"}

    assert expected in build_summary(changes=baseline | changes, **options)
    assert expected not in build_summary(changes=baseline)


def test_diarizer_is_not_claimed_at_speaker_level():
    diarizer = HubWeights.from_name("diarizer").repo

    assert diarizer in build_summary()
    assert diarizer not in build_summary(changes={"level": "speaker"})


def test_custom_redactor_is_not_credited_with_the_bundled_searches():
    text = build_summary(changes=REDACTION | {"redactor": "package.module:Keywords"})

    assert "phone numbers" not in text
    assert "not known which kinds of detail" in text
