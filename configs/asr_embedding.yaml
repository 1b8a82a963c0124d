# Chen et al., model 2: the speaker vector is the mean encoder output of a recognizer that names its speakers.
base: pool
synthesizer: acoustic_asr
speaker_models: [conformer_speaker]
pool: {distance: cosine}
