"""The local Ray that hybridray and Ray Data both run on."""

import logging

import ray


def start_ray() -> None:
    ray.init(address="local", include_dashboard=False, logging_level=logging.ERROR)
