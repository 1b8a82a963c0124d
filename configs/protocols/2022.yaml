# VoicePrivacy 2022.
base: "2024"
edition: 2022
level: speaker
eer: kaldi
corpora: [libri, vctk]
weights:
  libri: {f: 0.25, m: 0.25}
  vctk: {f: 0.2, m: 0.2, f_common: 0.05, m_common: 0.05}
conditions: [15, 20, 25, 30]
least_pitch_correlation: 0.3
training: {whole: [train-clean-360-asv, train-clean-360]}
recognizer: {normalization: challenge}
pitch_extractor: praat
emotion: {sets: []}
