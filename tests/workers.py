"""A mark for tests that use the `workers` fixture, and hold on local workers as on Ray."""

import pytest

on_both = pytest.mark.parametrize("workers", ["local", "ray"], indirect=True)
