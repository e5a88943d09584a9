"""Map/reduce on the planner and slots of `extract`. Only `count` is for users to import."""

from hybridray.mapreduce.counters import count

__all__ = ["count"]
