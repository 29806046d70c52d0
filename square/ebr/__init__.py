"""The second stage: rerankers, one file each."""
