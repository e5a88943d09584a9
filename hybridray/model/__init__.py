"""Feature types, data types, objects and their encodings. Nothing here does I/O."""
