"""Voice conversion: each 10 ms frame of the source is synthesized again as a pseudo-speaker."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.loudness import limit_peak
from vpjax.audio.stream import AudioStream
from vpjax.config.system import PartsConfig
from vpjax.data.decoded_audio import cache_short_audio
from vpjax.data.recording import Recording
from vpjax.diarization.activity import SpeechActivity, detect_speech_activity, iter_chunks
from vpjax.diarization.types import SpeakerTrack
from vpjax.errors import AudioError, UsageError
from vpjax.features.stft import MEL_CONFIG, MEL_FRAME_RATE
from vpjax.pipeline.quality import assess_speech_activity
from vpjax.pipeline.types import RecordingPlan, SpeechTransform, SynthesizedSegment
from vpjax.prosody.f0_transform import map_f0
from vpjax.pseudo_speakers.assignment import EmbedWaveforms, PseudoSpeakerAssigner
from vpjax.pseudo_speakers.key import Key
from vpjax.pseudo_speakers.types import PseudoSpeaker, PseudoSpeakerSampler
from vpjax.vc.converter import VoiceConverter, collect_content_features
from vpjax.vocoder.types import VocoderBackend
from vpjax.vocoder.vocoder import Frames, render_propagating_nan


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SpeakerMask:
    """A pseudo-speaker, and `is_active`: whether it speaks each 10 ms frame of a chunk."""

    speaker: PseudoSpeaker
    is_active: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ChunkSegment:
    """One channel of a chunk of the source.

    Attributes:
        waveform: `[samples]` at 16 kHz, in whole frames, and at most 40 s.
        masks: Who speaks each frame.
        channels: The output channels.
        start_seconds: Its start in the recording.
    """

    waveform: np.ndarray
    masks: list[SpeakerMask]
    channels: tuple[int, ...]
    start_seconds: float

    @property
    def seconds(self) -> float:
        """Its duration."""
        return len(self.waveform) / SAMPLE_RATE


@dataclasses.dataclass(eq=False, repr=False)
class _ConversionPlan(RecordingPlan):
    sample_count: int  # of all chunks, with those that are silent in the output

    def postprocess_mix(self, stream: AudioStream) -> AudioStream:
        return stream.trim_or_pad(self.sample_count)


@dataclasses.dataclass(eq=False)
class VoiceConversionTransform(SpeechTransform):
    """Anonymizes through content features and F0, so the output keeps the source's timing.

    Attributes:
        config: The F0 mapping and the codebook size.
        converter: The content encoder and the acoustic model.
        vocoder: Turns the converter's frames into waveforms.
        sampler: Draws the pseudo-speakers.
        embed_waveforms: The speaker models, if the sampler may embed the source.
        extract_f0: Gives each waveform's F0 in place of the converter's F0 extractor.
        predict_f0: Predicts F0 from content features, speaker embeddings and frame counts, so that none is extracted.
        batch_seconds: How much speech to convert at a time.
    """

    config: PartsConfig
    converter: VoiceConverter
    vocoder: VocoderBackend
    sampler: PseudoSpeakerSampler
    embed_waveforms: EmbedWaveforms | None
    extract_f0: Callable[..., list[np.ndarray]] | None
    predict_f0: Callable[..., list[np.ndarray]] | None
    batch_seconds: float = SpeechTransform.batch_seconds

    def __post_init__(self) -> None:
        self.sample_rate = self.vocoder.rate

    def analyze_recordings(
        self, recordings: Iterable[Recording], key: Key, level: str
    ) -> Iterator[RecordingPlan | AudioError]:
        """Yields the chunks to convert for each of the `recordings`, with the voices that `key` gives at `level`."""
        assigner = PseudoSpeakerAssigner(self.sampler, key, level, self.embed_waveforms)
        for recording in recordings:
            cached_recording = dataclasses.replace(recording, open=cache_short_audio(recording.open))
            try:
                activity = detect_speech_activity(cached_recording)
                with collect_content_features(self.converter):
                    speakers = assigner.assign_pseudo_speakers(cached_recording, activity.tracks)
            except AudioError as error:
                yield error
                continue
            yield _ConversionPlan(
                recording,
                quality=assess_speech_activity(activity),
                channel_count=1 if recording.mono else activity.channel_count,
                segments=_iter_segments(cached_recording, activity, speakers),
                output_seconds=activity.seconds,
                sample_count=activity.frame_count * self.sample_rate // MEL_FRAME_RATE,
            )

    def synthesize_segments(self, segments: Sequence[ChunkSegment]) -> list[SynthesizedSegment]:
        """Converts `segments`. Each of a chunk's speakers converts all of it, so that none lacks context."""
        waveforms = [segment.waveform for segment in segments]
        f0_contours = self.extract_f0(waveforms) if self.extract_f0 else None
        if self.predict_f0:
            f0_contours = [np.zeros(len(waveform) // MEL_CONFIG.hop_size) for waveform in waveforms]
        chunk_features = self.converter.hear(waveforms, tracks=f0_contours)

        masks = [mask for segment in segments for mask in segment.masks]
        features = [chunk for [chunk], segment in zip(chunk_features, segments, strict=True) for _ in segment.masks]
        embeddings = np.stack([mask.speaker.embedding for mask in masks])
        f0_contours = [chunk.hz for chunk in features]
        if self.predict_f0:
            frame_counts = [len(f0_hz) for f0_hz in f0_contours]
            f0_contours = self.predict_f0([chunk.content for chunk in features], embeddings, frame_counts)
        converter_inputs = [
            [dataclasses.replace(chunk, hz=self._map_f0(f0_hz, mask))]
            for chunk, f0_hz, mask in zip(features, f0_contours, masks, strict=True)
        ]

        converted = iter(self.converter.convert_heard(converter_inputs, embeddings, codes=self.config.codes))
        chunk_frames = [_splice_frames([next(converted) for _ in segment.masks], segment.masks) for segment in segments]
        return [
            SynthesizedSegment(limit_peak(waveform), segment.channels, segment.start_seconds)
            for segment, waveform in zip(segments, render_propagating_nan(self.vocoder, chunk_frames), strict=True)
        ]

    def _map_f0(self, f0_hz: np.ndarray, mask: SpeakerMask) -> np.ndarray:
        mapping = self.config.pitch_mapping
        if mapping == "none":
            return f0_hz
        if mask.speaker.f0_quantiles_hz is None:
            raise UsageError(
                f"pitch_mapping={mapping} needs the pseudo-speaker's f0_quantiles_hz, and the sampler returned None. "
                "Return them, or set pitch_mapping=none, which passes the source's pitch."
            )
        return map_f0(f0_hz, mask.is_active, mask.speaker.f0_quantiles_hz, mapping)


def _iter_segments(
    recording: Recording, activity: SpeechActivity, speakers: Sequence[PseudoSpeaker]
) -> Iterator[ChunkSegment]:
    """Reads `recording` again, and yields each chunk of each group of channels that holds speech."""
    tracks_by_channels: dict[tuple[int, ...], list[tuple[SpeakerTrack, PseudoSpeaker]]] = {}
    for track, speaker in zip(activity.tracks, speakers, strict=True):
        tracks_by_channels.setdefault(track.channels, []).append((track, speaker))

    for first_frame, samples in iter_chunks(recording.open):
        frame_count = len(samples) // MEL_CONFIG.hop_size
        for channels, assignments in sorted(tracks_by_channels.items()):
            if (first_frame, channels[0]) not in activity.speech_chunks:
                continue
            masks = []
            for track, speaker in assignments:
                if track.is_active is None:
                    masks.append(SpeakerMask(speaker, np.ones(frame_count, bool)))
                elif (is_active := track.is_active[first_frame : first_frame + frame_count]).any():
                    masks.append(SpeakerMask(speaker, is_active))
            waveform = samples[:, channels[0]]
            output_channels = recording.get_output_channels(channels)
            yield ChunkSegment(waveform - waveform.mean(), masks, output_channels, first_frame / MEL_FRAME_RATE)


def _splice_frames(conversions: Sequence[Frames], masks: Sequence[SpeakerMask]) -> Frames:
    """Returns each frame from the one of the `conversions` whose speaker is active in it."""
    spliced = Frames(np.zeros_like(conversions[0].mel), np.zeros_like(conversions[0].hz))
    for frames, mask in zip(conversions, masks, strict=True):
        spliced.mel[mask.is_active] = frames.mel[mask.is_active]
        spliced.hz[mask.is_active] = frames.hz[mask.is_active]
    return spliced
