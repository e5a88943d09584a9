"""hybridray beside its peers, on seeded data: `python -m bench --help`."""
