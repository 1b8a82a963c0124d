# The default system: diarization, ASR to words, redaction, G2P to phones, and TTS as a generated pseudo-speaker.
system: cascade
keep: words        # words | timing | prosody
level: utterance   # utterance | speaker
sample_rate: 16000 # of the output; the TTS model itself runs at 24000
precision: auto    # auto | bfloat16 | float32 | int8
batch_seconds: 256 # of audio in a batch on a GPU or TPU; halve it if the device runs out of memory
weights_dir: null  # a directory to read the public weights from, instead of Hugging Face
diarize: auto      # auto | none: find the speakers of a recording without an RTTM or a known speaker
redact: auto       # auto | none: remove names and numbers

redaction:
  kinds: [person, address, phone, account, email, date_of_birth]
  terms: []         # further words and phrases to remove
  allow: []         # words and phrases to keep
  replacement: tone # tone | silence | pseudonym

phrases:
  comma_seconds: 0.25 # a pause this long is a phrase break
  turn_seconds: 1.5   # in a long recording, speech after a pause this long is a new turn

# Each stage also takes your own class, as package.module:Name.
diarizer: !weights diarizer
recognizer: !weights parakeet
redactor: !weights pii_tagger
g2p: english
voice: gaussian
synthesizer: !weights kokoro
generator: kokoro
