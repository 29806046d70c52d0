"""Reads a shop's product file as variants with pictures, and fetches those pictures."""
