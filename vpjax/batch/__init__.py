"""Batch jobs over files: output names, resuming, sharding and the report."""
