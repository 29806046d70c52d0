"""Product data beside a folder's images: its stored copy, and the filters and groups asked of it."""
