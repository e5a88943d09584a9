"""The engines' ways into the map/reduce works."""
