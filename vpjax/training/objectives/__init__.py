"""Losses and GAN steps: pure functions of arrays, which import no audio or data package.

Each `compute_loss` is a `LossFunction`: it maps `(variables, batch, key, step)` to metrics of shape [B], including
`loss`, and the new `batch_stats` collection. Each class documents the arrays of its batch.
"""
