"""Folders in and out: ingest, export, and what is particular to the type File."""
