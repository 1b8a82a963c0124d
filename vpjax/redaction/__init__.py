"""Finds the names and numbers in a transcript that identify a person."""
