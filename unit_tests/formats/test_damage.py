"""What goes wrong alike for several formats."""

import resource
from pathlib import Path

import nibabel
import numpy as np
import pytest
import soundfile
import tifffile
from conversions import convert, model, overwrite, pixels, refusal
from PIL import Image

IMAGE = pixels(21, 17, dtype=np.uint8)


@pytest.mark.parametrize(
    ("name", "save", "axes"),
    [
        ("last_strip.tif", lambda path: Image.fromarray(IMAGE).save(path), 2),
        ("last_directory.tif", lambda path: Image.fromarray(IMAGE).save(path, compression="tiff_lzw"), 2),
        ("x.npy", lambda path: np.save(path, IMAGE[None]), 2),
        ("x.nii", lambda path: nibabel.save(nibabel.Nifti1Image(IMAGE, np.eye(4)), path), 2),
        ("x.nii.gz", lambda path: nibabel.save(nibabel.Nifti1Image(IMAGE, np.eye(4)), path), 2),
        ("x.wav", lambda path: soundfile.write(path, np.zeros(101), 8000, "PCM_U8"), 1),
    ],
)
def test_files_one_after_another_do_not_pass_for_the_first(name, save, axes):
    save(name)
    one = Path(name).read_bytes()
    Path(name).write_bytes(one + bytes(40))
    convert(model(axes=axes), name, "y.npy")
    Path(name).write_bytes(one * 3)
    assert ("RIFF" if name == "x.wav" else "several files") in refusal("model.onnx", name)


@pytest.mark.parametrize("tag", ["ImageDescription", "XResolution", "InterColorProfile"])
def test_a_tiff_that_ends_before_one_of_its_tags_is_refused(tag):
    tifffile.imwrite("x.tif", IMAGE, ome=True, resolution=(3, 3), iccprofile=bytes(200))
    with tifffile.TiffFile("x.tif") as file:
        entry = file.pages[0].tags[tag].offset
    assert "damaged" in refusal(model(), overwrite("x.tif", entry + 8, (1 << 20).to_bytes(4, "little")))


def test_damage_in_a_chunk_that_is_decoded_ahead_ends_the_run():
    tifffile.imwrite("x.tif", pixels(256, 64, dtype=np.uint8), tile=(32, 32), compression="zlib")
    with tifffile.TiffFile("x.tif") as file:
        offset = file.pages[0].dataoffsets[11]
    message = refusal(model(), overwrite("x.tif", offset, bytes(20)), "--tile", "8x64", "--threads", "2")
    assert "x.tif" in message and "damaged" in message


@pytest.mark.parametrize(("target", "room"), [("y.png", 3 << 20), ("y.tif", (3 << 20) + 1), ("y.zarr", 200_000)])
def test_a_disk_that_fills_behind_the_run_leaves_nothing(target, room):
    np.save("x.npy", pixels(1, 3, 1200, 1200, dtype=np.uint8))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    message = refusal(model(3, dtype=np.uint8), "x.npy", "--tile", "100x1200", target=target, preexec_fn=limit)
    assert target in message and "too large" in message
