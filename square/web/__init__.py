"""The search page with its API, and a run's report."""
