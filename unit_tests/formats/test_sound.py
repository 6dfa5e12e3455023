"""WAV and FLAC, as soundfile writes and reads them."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from conversions import assert_same, convert, cut, model, on_a_full_disk, overwrite, refusal, seen

SAMPLES = np.random.default_rng(0).uniform(-0.9, 0.9, (9000, 2))


def saved(path, subtype="PCM_16", **options):
    with soundfile.SoundFile(path, "w", 22050, 2, subtype, **options) as file:
        file.title = "Étude"
        file.write(SAMPLES)
    return path


def heard(path):
    return soundfile.read(path, dtype="float32")[0].T[None]


@pytest.mark.parametrize(
    ("form", "subtype"),
    [("WAV", "PCM_U8"), ("WAV", "FLOAT"), ("WAV", "ULAW"), ("WAVEX", "PCM_24"), ("RF64", "PCM_32"), ("FLAC", "PCM_24")],
)
def test_full_scale_is_one(form, subtype):
    assert_same(seen(model(2, 1), saved("x", subtype, format=form)), heard("x"))


@pytest.mark.parametrize(("target", "subtype"), [("y.wav", "FLOAT"), ("y.flac", "PCM_24")])
def test_the_rate_follows_the_length_and_the_title_stays(target, subtype):
    with soundfile.SoundFile(convert(model(2, 1, 2), saved("x.flac"), target)) as got:
        assert (got.samplerate, got.subtype, got.title) == (44100, subtype, "Étude")
    assert_same(heard(target)[..., ::2], heard("x.flac"))


def test_sixteen_bits_come_back_exactly():
    convert(model(2, 1), saved("x.wav"), "y.wav", "--output-type", "int16")
    assert soundfile.info("y.wav").subtype == "PCM_16"
    assert_same(heard("y.wav"), heard("x.wav"))


def test_what_was_written_to_a_pipe_has_no_length():
    want = heard(saved("x.wav"))
    overwrite("x.wav", Path("x.wav").read_bytes().index(b"data") + 4, b"\xff" * 4)
    assert_same(seen(model(2, 1), overwrite("x.wav", 4, b"\xff" * 4)), want)
    want = heard(saved("x.flac"))
    assert_same(seen(model(2, 1), overwrite("x.flac", 22, bytes(4))), want)


@pytest.mark.parametrize("ending", ["wav", "flac"])
def test_damage_and_a_full_disk_are_errors(ending):
    assert "File too large" in on_a_full_disk(model(2, 1), source := saved(f"x.{ending}"), f"y.{ending}")
    assert "damaged" in refusal(model(2, 1), cut(source))


def test_sound_needs_a_rate():
    np.save("x.npy", SAMPLES.T[None].astype(np.float32))
    assert "sample rate" in refusal(model(2, 1), "x.npy", target="y.wav")
