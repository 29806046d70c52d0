"""Product data beside a folder's images: one CSV, joined by file name."""
