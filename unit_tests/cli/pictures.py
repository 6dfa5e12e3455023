"""Images for the tests, with those that Pillow and tifffile do not write."""

import struct
import zlib
from pathlib import Path

import numpy as np
import tifffile
from driver import pixels
from PIL import Image

HEIGHT, WIDTH = 37, 45
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def planes(image):
    """An image as a model sees it."""
    values = np.atleast_3d(image)
    return values.transpose(2, 0, 1)[None] / np.iinfo(values.dtype).max


def picture(mode="RGB"):
    image = Image.fromarray(pixels(HEIGHT, WIDTH, 4))
    return image if mode == "RGBA" else image.convert(mode) if mode == "LA" else image.convert("RGB").convert(mode)


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def save_png(width, height, rows, bits=8, interlaced=False, extra=b""):
    """x.png in RGB, whatever the rows hold."""
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, 2, 0, 0, interlaced))
    data = chunk(b"IDAT", zlib.compress(rows, 0))
    Path("x.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + extra + data + chunk(b"IEND", b""))
    return "x.png"


def save_interlaced_png(rgb):
    passes = [rgb[y::down, x::across].astype(rgb.dtype.newbyteorder(">")) for y, x, down, across in ADAM7]
    rows = b"".join(b"\0" + row.tobytes() for rows in passes if rows.size for row in rows)
    return save_png(rgb.shape[1], rgb.shape[0], rows, 8 * rgb.itemsize, interlaced=True)


def overwrite(path, offset, replacement):
    with Path(path).open("r+b") as file:
        file.seek(offset)
        file.write(replacement)
    return path


def retag(path, **values):
    with tifffile.TiffFile(path, mode="r+b") as file:
        for tag, value in values.items():
            file.pages[0].tags[tag].overwrite(value)
    return path
