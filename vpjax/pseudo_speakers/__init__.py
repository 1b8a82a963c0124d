"""Pseudo-speaker samplers, and the secret key from which they draw."""
