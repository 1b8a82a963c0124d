"""Constrained types for config fields. pydantic enforces them on loading, but importing them does not require it."""

from typing import Annotated, Any


class Bounds:
    """Metadata for `Annotated` that adds `limits`, such as `gt=0` or `min_length=1`, to a field's pydantic schema."""

    def __init__(self, **limits: float) -> None:
        self._limits = limits

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler(source) | self._limits


PositiveInt = Annotated[int, Bounds(gt=0)]
NonNegativeInt = Annotated[int, Bounds(ge=0)]
PositiveFloat = Annotated[float, Bounds(gt=0)]
NonNegativeFloat = Annotated[float, Bounds(ge=0)]
Fraction = Annotated[float, Bounds(ge=0, le=1)]
