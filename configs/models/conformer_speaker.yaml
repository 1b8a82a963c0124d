# Chen et al.'s recognizer, which predicts a speaker token before the text: a small conformer on frozen wav2vec 2.0 layers.
base: conformer_phones
units: characters
speaker_token: true
frozen: {layers: [2, 11]}
data: {validation_speakers: 0, validation_share: 0.1}
buckets: 3
steps: 700
