"""What the cache holds, and the freeing of what nothing uses."""
