"""Synthesizes the tutorial's corpus with the shipped models. It needs no download, and no person speaks in it.

    python examples/make_corpus.py corpus

It writes two Kaldi directories with different speakers: `test` to evaluate on, and `train` for the attackers.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile

import vpjax

SPEAKERS_PER_SPLIT = 6
SENTENCES = (
    "the morning train was late again because of the heavy snow",
    "please leave the blue box beside the door when you go home",
    "we walked along the river until the sun had gone down",
    "my neighbor grows apples and pears in her little garden",
)


def write_split(directory: Path, embeddings: np.ndarray, tts: vpjax.TextToSpeech, vocoder: vpjax.Vocoder) -> None:
    """Writes a Kaldi `directory` in which each of the speaker `embeddings`, `[speakers, size]`, says every sentence."""
    lines_by_list: dict[str, list[str]] = {"wav.scp": [], "utt2spk": [], "text": []}
    for speaker_index, embedding in enumerate(embeddings):
        speaker = f"{directory.name}{speaker_index}"
        (directory / speaker).mkdir(parents=True, exist_ok=True)
        frames = tts.speak(list(SENTENCES), np.tile(embedding, (len(SENTENCES), 1)))
        for index, (sentence, waveform) in enumerate(zip(SENTENCES, vocoder.render(frames), strict=True)):
            path = directory / speaker / f"{index}.wav"
            soundfile.write(path, waveform, vocoder.rate)
            utterance_id = f"{speaker}-{index}"
            lines_by_list["wav.scp"].append(f"{utterance_id} {path}\n")
            lines_by_list["utt2spk"].append(f"{utterance_id} {speaker}\n")
            lines_by_list["text"].append(f"{utterance_id} {sentence}\n")
    for name, lines in lines_by_list.items():
        (directory / name).write_text("".join(lines), "utf-8")
    print(f"{directory}: {len(embeddings)} speakers, {len(lines_by_list['text'])} utterances")


def main() -> None:
    """Writes both splits under the directory that the command line names."""
    parser = argparse.ArgumentParser(description="Synthesizes the tutorial's corpus.")
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory

    embeddings = vpjax.EmbeddingGenerator().sample(2 * SPEAKERS_PER_SPLIT, random=np.random.default_rng(0))
    tts = vpjax.TextToSpeech()
    vocoder = vpjax.Vocoder()
    write_split(output_directory / "test", embeddings[:SPEAKERS_PER_SPLIT], tts, vocoder)
    write_split(output_directory / "train", embeddings[SPEAKERS_PER_SPLIT:], tts, vocoder)


if __name__ == "__main__":
    main()
