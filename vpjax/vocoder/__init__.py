"""Vocoders, which turn log-mel frames and F0 into waveforms."""
