"""Ray relays what workers and its autoscaler print, long after a job and even as the program exits."""

to_stderr = False  # in a command, whose standard output is for its results
