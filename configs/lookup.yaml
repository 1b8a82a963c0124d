# Yao et al.: the voice comes from the converter's own table, so no speaker model embeds the source.
base: pool
synthesizer: cbhg
speaker_models: []
voice: table
pitch: yin
