"""Gives each speaker of a recording a pseudo-speaker, from the key and, if the sampler asks, from their embedding."""

import contextlib
import functools
from collections.abc import Callable, Sequence

import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.data.recording import AudioOpener, Recording
from vpjax.diarization.activity import extract_loudest_speech, may_be_speech
from vpjax.diarization.types import SpeakerTrack
from vpjax.errors import AudioError, UsageError
from vpjax.pseudo_speakers.key import Key
from vpjax.pseudo_speakers.types import GetSource, KeyedRandom, PseudoSpeaker, PseudoSpeakerSampler, SourceSpeaker

EmbedWaveforms = Callable[[Sequence[np.ndarray]], np.ndarray]  # from N waveforms at 16 kHz to [N, size]
_REFERENCE_SECONDS = 60  # of a speaker's speech, for the speaker-level embedding


class PseudoSpeakerAssigner:
    """Assigns pseudo-speakers for one job, and caches the embeddings of its real speakers.

    Args:
        sampler: Draws the pseudo-speakers.
        key: The job's secret key.
        level: "utterance" or "speaker".
        embed_waveforms: The system's speaker models; None if it has none.
    """

    def __init__(
        self, sampler: PseudoSpeakerSampler, key: Key, level: str, embed_waveforms: EmbedWaveforms | None = None
    ) -> None:
        self._sampler = sampler
        self._key = key
        self._level = level
        self._embed_waveforms = embed_waveforms or _refuse_embedding
        self._get_reference_embedding = functools.cache(self._embed_references)

    def assign_pseudo_speakers(self, recording: Recording, tracks: Sequence[SpeakerTrack]) -> list[PseudoSpeaker]:
        """Returns a pseudo-speaker for each of the `tracks` of `recording`. Tracks with one label get the same."""
        get_excerpts = functools.cache(lambda: extract_loudest_speech(recording.open, tracks))

        @functools.cache
        def get_source(label: tuple[str, ...]) -> SourceSpeaker:
            embedding = None
            if self._level == "speaker" and not label:
                embedding = self._get_reference_embedding(recording.reference_recordings)
            if embedding is None:
                embedding = self._embed_waveforms([get_excerpts()[label]])[0]
            return SourceSpeaker(embedding, "" if label else recording.sex)

        speakers: dict[tuple[str, ...], PseudoSpeaker] = {}
        for label in sorted({track.label for track in tracks}):
            # A speaker who is named across recordings must not depend on who else is in this one.
            others = [] if recording.has_global_speaker_labels(self._level) else list(speakers.values())
            rng = KeyedRandom(self._key, recording.get_key_labels(self._level, label))
            speakers[label] = sample_distinct_speaker(self._sampler, rng, functools.partial(get_source, label), others)
        return [speakers[track.label] for track in tracks]

    def _embed_references(self, references: tuple[AudioOpener, ...]) -> np.ndarray | None:
        """Returns the mean embedding of about a minute of speech from `references`, or None if they have none."""
        excerpts: list[np.ndarray] = []
        for open_audio in references:
            if sum(map(len, excerpts)) >= _REFERENCE_SECONDS * SAMPLE_RATE:
                break
            with contextlib.suppress(AudioError):  # The error is reported when that recording is anonymized.
                excerpts += filter(may_be_speech, extract_loudest_speech(open_audio).values())
        if not excerpts:
            return None
        return np.average(self._embed_waveforms(excerpts), axis=0, weights=[len(excerpt) for excerpt in excerpts])


def sample_distinct_speaker(
    sampler: PseudoSpeakerSampler, rng: KeyedRandom, get_source: GetSource, others: Sequence[PseudoSpeaker]
) -> PseudoSpeaker:
    """Returns one sample if `others` is empty, and otherwise the candidate with the largest minimum distance to them.

    That keeps the voices of one recording apart, so that a listener can follow who says what.
    """
    if not others:
        return sampler.sample_speaker(rng, get_source)

    def compute_min_distance(candidate: PseudoSpeaker) -> float:
        differences = (candidate.embedding - other.embedding for other in others)
        return min(float(np.linalg.norm(difference, sampler.distance_norm)) for difference in differences)

    candidates = (
        sampler.sample_speaker(KeyedRandom(rng.key, (*rng.labels, "candidate", str(index))), get_source)
        for index in range(sampler.candidate_count)
    )
    return max(candidates, key=compute_min_distance)


def _refuse_embedding(waveforms: Sequence[np.ndarray]) -> np.ndarray:
    raise UsageError(
        "The sampler called get_source, but this system has no speaker_models to embed the source. "
        "Use it with a system that has them, such as --config=ims or --config=pool."
    )
