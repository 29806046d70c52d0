"""A user's folder: its files, its settings and the results found in it."""
