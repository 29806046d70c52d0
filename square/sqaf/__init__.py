"""The first stage: captions, and fusions that turn a query into scores."""
