"""Objects out of cells and blobs: reading them in pages, and writing them under a lease."""
