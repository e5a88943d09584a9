"""Looking after a warehouse: measuring its stores, and moving its blobs and its cells."""
