"""Decoding, encoding and signal processing of audio."""
