# VoicePrivacy 2024. `--set=protocol.a.b=c` changes a value.
edition: 2024         # selects the layout of the result files
level: utterance      # of enrolment and trial speech; the attackers' training set is always at utterance level
trials: same_gender   # same_gender | mixed
eer: speechbrain      # speechbrain | kaldi
corpora: [libri]      # taken from a directory that holds several
weights: {libri: {f: 0.5, m: 0.5}} # of each trial list; other data is weighted equally
conditions: [10, 20, 30, 40]       # the challenge ranks systems among those that reach each EER
least_pitch_correlation: null      # and that exceed this pitch correlation
sampling: null                     # the quick protocol evaluates on a sample

training:                          # the attackers' training set, searched for beside the data
  whole: [train-clean-360, train-clean-360-asv]
  sampled: [train, LibriSpeech/train]
  seconds_a_speaker: 60            # of a sampled set, or of --train

attackers:
  pretrained: [pooled_wav2vec2, ecapa] # bundled names, exports, SpeechBrain models, .onnx files or module:Name
  trained: [attacker]                  # `vpjax train` configs, run on the anonymized training set
  epochs: 8
  streams: true                        # also attack the words, durations, F0 and bottleneck features alone
  text_encoder: !weights mpnet         # embeds the transcripts for one of those attackers; or null
  pooled_utterances: 10                # also attack this many of a speaker's trial utterances together; or null
  working_eer: 25                      # on original speech; an attacker above this is flagged

recognizer:
  model: null                      # whisper-base, whisper-small or an export, instead of wav2vec 2.0
  train: null                      # a `vpjax train` config to train on the anonymized training set instead
  normalization: auto              # plain | challenge | whisper; auto is whisper for Whisper, and else plain
pitch_extractor: vpjax             # vpjax | praat
quality:
  utterances: 50                   # of each split, for DNSMOS (the `quality` extra); 0 for none, null for all

emotion:
  sets: [IEMOCAP_dev, IEMOCAP_test, emotion] # names beside the data, or paths
  speakers_a_fold: null                      # score only this many speakers of each fold

wav2vec2: !weights wav2vec2
precision: auto
