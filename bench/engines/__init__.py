"""One module for each engine. Only the process that measures an engine imports it."""
