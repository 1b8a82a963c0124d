"""Validation functions for the models' configs. Each error names the fields and their values."""

from collections.abc import Sequence


def check_equal_lengths(**sequences: Sequence[object]) -> None:
    """Raises `ValueError` unless the `sequences`, passed by field name, all have the same length."""
    if len({len(values) for values in sequences.values()}) > 1:
        lengths = ", ".join(f"{len(values)} for {name}" for name, values in sequences.items())
        raise ValueError(f"{', '.join(sequences)} must have equal lengths, got {lengths}")


def check_odd(name: str, value: int | Sequence[int]) -> None:
    """Raises `ValueError` unless `value`, the kernel size or sizes in the field `name`, is odd."""
    sizes = value if isinstance(value, Sequence) else [value]
    if any(size % 2 == 0 for size in sizes):
        raise ValueError(f"{name} must be odd, got {value}")


def check_multiple(name: str, value: int, divisor_name: str, divisor: int) -> None:
    """Raises `ValueError` unless the field `name`'s `value` is a multiple of the field `divisor_name`'s `divisor`."""
    if value % divisor:
        raise ValueError(f"{name} must be a multiple of {divisor_name}={divisor}, got {value}")
