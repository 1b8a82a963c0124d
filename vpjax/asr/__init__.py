"""Automatic speech recognition (ASR): models that turn waveforms into timed words, and forced alignment."""
