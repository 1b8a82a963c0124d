# Meyer et al.: speech to phones, by way of words, and phones to speech in a voice from a WGAN-QC.
base: pool
keep: words
synthesizer: fastspeech2
speaker_models: [xvector, ecapa]
voice: gan
pitch_mapping: none
