"""Search over vectors: exact or approximate, within a scope."""
