"""Grapheme-to-phoneme conversion (G2P), and the tokens of the ASR and TTS models."""
