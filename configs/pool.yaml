# Srivastava et al., on the challenge's B1: a voice mixed from a pool of real speakers. It lists every setting of the
# systems that are made of parts; the others change a few. A model is a shipped name, an export or a run's directory.
system: parts
level: utterance   # utterance | speaker
keep: null         # words | timing | prosody, for a text-to-speech model; a converter keeps timing by construction
sample_rate: 16000 # of the output; the vocoder itself runs at 16000
precision: auto    # auto | bfloat16 | float32 | int8
weights_dir: null  # a directory to read the public weights from, instead of Hugging Face
diarize: none      # auto | none
# These keys also take package.module:Name: diarizer, synthesizer, vocoder, voice, recognizer, redactor and g2p.
diarizer: !weights diarizer

synthesizer: acoustic     # a converter, such as acoustic or cbhg, or a text-to-speech model, such as fastspeech2
vocoder: hifigan
postfilters: true         # sharpen, steady and denoise the frames, as the small shipped models need
speaker_models: [xvector] # their embeddings, joined, are the speaker vector
voice: pool               # pool | noise | table | gan, each with its section below
speaker_pool: pool

pool:
  distance: plda   # plda | cosine
  proximity: dense # random | near | far | dense | sparse
  gender: random   # same | opposite | random | any
  candidates: 0.35 # the fraction of that gender's speakers who count as near or far; the paper has 200 of about 580
  averaged: 0.5    # the fraction of the candidates, or of a cluster, that is averaged
  clusters: 10     # how many count as dense or sparse
noise:
  size: 6           # its length, against a typical speaker's distance from the pool's mean
  gradient_steps: 0 # turn the noise down the gradient of the PLDA score against the source
table:
  rows: 6 # how many are averaged
  preset: 2
  presets: [[2.0, 1], [1.3, 1], [0.7, 1], [0.2, 1]] # α and β; the voices grow more alike from preset 1 to 4
gan:
  model: wgan_qc
  max_cosine: 0.7 # to the source's vector
  draws: 20

# For a converter.
pitch: tracker           # tracker | yin | regressor
pitch_mapping: quantiles # none | median | quantiles: towards the pool speakers behind the voice
pitch_regressor: f0
codes: null              # the size of one of its codebooks, to quantize the bottleneck

# For a text-to-speech model.
through: words # words | phones
recognizer: !weights parakeet
redact: none # auto | none; the challenge requires every word
redactor: !weights pii_tagger
redaction:
  kinds: [person, address, phone, account, email, date_of_birth]
  terms: []         # further words and phrases to remove
  allow: []         # words and phrases to keep
  replacement: tone # tone | silence | pseudonym
g2p: english
phrases: {comma_seconds: 0.25, turn_seconds: 1.5}

phone_recognizer: conformer_phones # for `through: phones`, and for a converter that takes phone posteriors
