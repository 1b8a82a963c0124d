"""Corpora on disk: directories, Kaldi lists, RTTM files, trial lists and prepared training data."""
