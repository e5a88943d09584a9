"""The shells that put jobs on Ray. No other package imports it."""
