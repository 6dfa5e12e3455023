"""NIfTI, as nibabel writes and reads it. Its arrays have the axes XYZ, which is the reverse of the file's."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from conversions import assert_same, convert, cut, model, overwrite, pixels, refusal, seen

SHEARED = np.array([[-0.8, 0, 0, 90], [0, 0.8, 0.1, -120], [0, 0, 2.5, -70], [0, 0, 0, 1]])
SCANNER = np.array([[0, 0.8, 0, 1], [0.8, 0, 0, 2], [0, 0, 2.5, 3], [0, 0, 0, 1]])
HALF = np.array([[0.5, 0, 0, -0.25], [0, 0.5, 0, -0.25], [0, 0, 0.5, -0.25], [0, 0, 0, 1]])


def saved(image, path="x.nii"):
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize(
    ("kind", "order", "ending"),
    [(nibabel.Nifti1Image, "<", "nii.gz"), (nibabel.Nifti1Image, ">", "nii"), (nibabel.Nifti2Image, ">", "nii.gz")],
)
def test_a_scan_keeps_its_transforms_and_its_meaning(kind, order, ending):
    header = kind.header_class(endianness=order)
    header.set_data_dtype(np.int16)
    image = kind(data := pixels(8, 9, 5, dtype=np.int16), SHEARED, header)
    image.set_qform(SCANNER, 1)
    image.set_sform(SHEARED, 4)
    image.header.set_slope_inter(2, -1024)
    image.header.set_xyzt_units("micron")
    image.header["descrip"] = b"a head"
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"a remark"))
    got = nibabel.load(convert(model(1, 3, 2), saved(image, f"x.{ending}"), f"y.{ending}"))
    np.testing.assert_allclose(got.get_sform(), SHEARED @ HALF, atol=1e-5)
    np.testing.assert_allclose(got.get_qform(), SCANNER @ HALF, atol=1e-5)
    assert [got.header[key] for key in ("qform_code", "sform_code", "descrip")] == [1, 4, b"a head"]
    assert (got.header.get_xyzt_units()[0], got.header.extensions[0].get_content()) == ("micron", b"a remark")
    assert_same(got.get_fdata()[::2, ::2, ::2], 2.0 * data - 1024)


@pytest.mark.parametrize(("time", "channels"), [(None, 4), ("sec", 4), ("sec", 1)])
def test_a_fourth_axis_is_channels_or_time(time, channels):
    image = nibabel.Nifti1Image(data := pixels(8, 9, 5, 4), SCANNER)
    image.header.set_xyzt_units("mm", time)
    image.header.set_zooms((0.8, 0.8, 2.5, 1.5))
    assert_same(seen(model(channels, 3), saved(image)), data.T.reshape(-1, channels, 5, 9, 8))
    got = nibabel.load(convert(model(channels, 3), "x.nii", "y.nii"))
    assert_same(np.array(got.dataobj), data)
    assert channels > 1 or (got.header.get_zooms()[3], got.header.get_xyzt_units()[1]) == (1.5, "sec")


def test_labels_lie_on_their_scan():
    source = saved(nibabel.Nifti1Image(data := pixels(8, 9, 5, 3), SHEARED))
    got = nibabel.load(convert(model(3, 3), source, "y.nii.gz", "--argmax"))
    np.testing.assert_allclose(got.affine, SHEARED, atol=1e-5)
    assert_same(np.array(got.dataobj), data.argmax(3).astype(np.uint8))


def test_voxel_size_comes_from_another_format():
    sizes = {"axes": "ZYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    tifffile.imwrite("x.ome.tif", data := pixels(5, 9, 8), metadata=sizes)
    got = nibabel.load(convert(model(1, 3), "x.ome.tif", "y.nii"))
    assert (got.header.get_zooms(), got.header.get_xyzt_units()[0]) == ((0.25, 0.5, 2), "micron")
    assert_same(got.affine, np.diag([0.25, 0.5, 2, 1]))
    assert_same(np.array(got.dataobj), data.T)


def test_an_axis_too_long_for_version_1():
    np.save("x.npy", data := pixels(1, 1, 2, 33000))
    got = nibabel.load(convert(model(), "x.npy", "y.nii"))
    assert isinstance(got, nibabel.Nifti2Image)
    assert_same(np.array(got.dataobj), data[0, 0].T)


def test_damage_is_refused():
    image, network = nibabel.Nifti1Image(pixels(20, 20, 20), SCANNER), model(1, 3)
    for path in ("x.nii", "x.nii.gz"):
        assert "damaged" in refusal(network, cut(saved(image, path)))
    size = Path(saved(image, "x.nii.gz")).stat().st_size
    assert "damaged" in refusal(network, overwrite("x.nii.gz", size - 8, b"sum!"))
    assert refusal(network, overwrite(saved(image), 40, b"\x09")).count("\n") == 1
    Path("x.nii.gz").write_bytes(gzip.compress(b"something else"))
    assert "NIfTI" in refusal(network, "x.nii.gz")
