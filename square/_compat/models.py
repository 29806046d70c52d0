"""Retired functions and members of encoders, MLLMs and stores."""

from typing import Any

forgetful = property(lambda embedder: embedder.without_text_cache())


def attribute_of_wrapped(wrapper: Any, name: str) -> Any:
    """A client's `mllm` used to be the very object that it was given, with all of its attributes."""
    return getattr(vars(wrapper).get("model"), name)
