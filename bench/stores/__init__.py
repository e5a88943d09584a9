"""Measurements on real servers, which the works start on loopback."""
