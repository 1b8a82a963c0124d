"""Durations and fundamental frequency (F0): extraction, prediction and transfer to a pseudo-speaker."""
