"""Flax Linen modules, one architecture per file. They do no I/O, and leave the choice of kernels to `vpjax.ops`.

Arrays are channels-last. In docstrings, `B` is the batch axis, `T` frames, `S` audio samples, `N` tokens, `C` channels
and `D` the size of a speaker embedding. A padded batch comes with `lengths`, and padding changes no valid output.

A module's `dtype` is the type that the operands of its large products are cast to. Sums, normalizations and
activations are always float32.

Submodule names, the attributes that `setup` assigns, kernel layouts and config fields are stored in checkpoints.
"""
