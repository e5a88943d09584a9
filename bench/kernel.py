"""What CEDD adds to decoding a JPEG, on one core."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import simplejpeg

from hybridray.features import cedd

PASSES = 5
STRIDE = 50  # files between changes of side, so that both sides meet the same load on the machine


def measure(paths: list[Path]) -> dict[str, float]:
    """Process CPU seconds for one pass over these JPEGs, held in memory: the median of several passes."""
    files = [path.read_bytes() for path in paths]
    cedd(files[0])  # loads the compiled kernel
    decoding, describing = zip(*(_one_pass(files) for _ in range(PASSES)), strict=True)
    decode_seconds, cedd_seconds = median(decoding), median(describing)
    return {
        "decode_seconds": decode_seconds,
        "cedd_seconds": cedd_seconds,
        "ratio": cedd_seconds / decode_seconds,
    }


def _one_pass(files: list[bytes]) -> tuple[float, float]:
    decoding = describing = 0.0
    for start in range(0, len(files), STRIDE):
        some = files[start : start + STRIDE]
        decoding += _seconds(simplejpeg.decode_jpeg, some)
        describing += _seconds(cedd, some)
    return decoding, describing


def _seconds(function: Callable[[bytes], object], files: list[bytes]) -> float:
    start = time.process_time()
    for data in files:
        function(data)
    return time.process_time() - start
