"""Jobs as plain classes: planning, a slot's work, and scheduling. `hybridray.actors` puts them on Ray."""
