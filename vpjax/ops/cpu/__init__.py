"""Implementations of `vpjax.ops` that are faster than the stock ones on XLA's CPU backend.

Each takes the arguments of the operation of the same name, which documents their shapes.
"""
