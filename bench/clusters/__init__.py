"""What a cluster asks of the driver, the planner and the metastore, measured on one machine."""
