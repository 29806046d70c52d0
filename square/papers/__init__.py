"""Experiments, and the tables and figures that compare their runs."""
