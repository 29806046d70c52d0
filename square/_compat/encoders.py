"""Encoders that follow the released protocol, from before `Encoder` was a base class."""

from collections.abc import Callable
from typing import Any

from square.encoders.base import Encoder

_ADDED_CAPABILITIES = {"pairs": False, "calibration": None}


class _WithDefaults:
    """The user's encoder, with a default for each capability that it lacks."""

    def __init__(self, encoder: Any) -> None:
        self._encoder = encoder

    def __getattr__(self, name: str) -> Any:
        if name in _ADDED_CAPABILITIES:
            return getattr(self._encoder, name, _ADDED_CAPABILITIES[name])
        return getattr(self._encoder, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A `compute` function may send its encoder to another process."""
        return _WithDefaults, (self._encoder,)


def accept_released_protocol(as_encoder: Callable[[Any], Encoder], model: Any) -> Any:
    if isinstance(model, Encoder | _WithDefaults):
        return model
    if hasattr(model, "info") and hasattr(model, "prepare"):
        return _WithDefaults(model)
    return as_encoder(model)
