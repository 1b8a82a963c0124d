# The acoustic model on the speaker-token recognizer's embedding, in place of an x-vector.
base: acoustic
speaker_models: [conformer_speaker]
