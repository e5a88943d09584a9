"""Jobs as plain classes: planning, the work of a slot, and scheduling. `hybridray.actors` puts them on Ray."""
