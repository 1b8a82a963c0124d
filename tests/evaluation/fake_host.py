"""The `vpjax` command with the fakes of `conftest.py`. It prints what it anonymizes and summarizes."""

import vpjax
from conftest import FakeSentenceEncoder, FakeWav2Vec2, RefusingSystem
from vpjax import cli
from vpjax.evaluation import dnsmos, report, sentence_extractor, wav2vec2_extractor

REFUSED_ID = "ann-1"


class ReportingSystem(RefusingSystem):
    def __call__(self, recordings, key):
        self.refused_ids = {REFUSED_ID}
        for recording in recordings:
            print(f"anonymized {recording.scope}/{recording.name}", flush=True)
            yield from super().__call__([recording], key)


class ReportingWav2Vec2(FakeWav2Vec2):
    def summarize_waveforms(self, waveforms):
        print(f"summarized {len(waveforms)}", flush=True)
        return super().summarize_waveforms(waveforms)


if __name__ == "__main__":
    vpjax.Anonymizer._system = ReportingSystem()
    wav2vec2_extractor.Wav2Vec2Model = ReportingWav2Vec2
    sentence_extractor.SentenceEncoder = lambda *_: FakeSentenceEncoder()
    dnsmos.is_installed = lambda: False
    report._render_images = lambda *_: []
    cli.main()
