"""Retired functions and members of encoders, MLLMs and stores."""

forgetful = property(lambda embedder: embedder.without_text_cache())
