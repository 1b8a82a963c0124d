"""Helpers for files, iterators, YAML and messages. They know nothing about speech."""
