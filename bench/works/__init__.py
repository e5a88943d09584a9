"""One module for each work, found by its name. Each has `run(harness)`, which yields the table's rows."""
