"""Runs JAX programs on the available devices: precision, meshes, batching and compilation."""
