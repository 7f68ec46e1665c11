"""Draws the Mandelbrot set as a PNG file: a Python function iterates, and a C snippet colours."""

from __future__ import annotations

import argparse
import math
import struct
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np

import hotloop as hl

MAX_STEPS = 500
#: Each pixel is the mean of this many points, squared.
SAMPLES = 2


@hl.vectorize
def escape_time(real: float, imaginary: float) -> float:
    """Return how soon the orbit leaves, smoothed between steps, or -1 if it stays."""
    x = y = 0.0
    for step in range(MAX_STEPS):
        x, y = x * x - y * y + real, 2 * x * y + imaginary
        if x * x + y * y > 256:
            return step + 4 - math.log2(math.log2(x * x + y * y))
    return -1.0


colour = hl.ElementwiseKernel(
    "T steps, T phase",
    "T light",
    "light = steps < 0 ? 0 : 127.5 * (1 + cos(0.9 * sqrt(steps) + phase))",
    "colour",
)


def draw(width: int, height: int) -> Any:
    across, down = ((np.arange(n * SAMPLES) + 0.5) / SAMPLES - n / 2 for n in (width, height))
    steps = escape_time(3.6 * across / width - 0.7, 3.6 * down[:, None] / width)
    light = colour(steps[..., None], np.array([1.6, 2.2, 3.0]))
    return light.reshape(height, SAMPLES, width, SAMPLES, 3).mean(axis=(1, 3)).astype(np.uint8)


def png(pixels: Any) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    height, width, _ = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)  # 8-bit RGB
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=Path("mandelbrot.png"))
    parser.add_argument("--width", type=int, default=1200, help="in pixels")
    options = parser.parse_args()
    began = time.perf_counter()
    pixels = draw(options.width, options.width * 2 // 3)
    took = time.perf_counter() - began
    options.file.write_bytes(png(pixels))
    print(f"{options.file}: drawn in {took:.2f} s, compiling included")


if __name__ == "__main__":
    main()
