"""Checkpoints: the export format, the bundled models, and the download and import of public weights."""
