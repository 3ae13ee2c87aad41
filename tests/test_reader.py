"""Every way of saving one picture gives the same pixels."""

import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from photos import photo
from PIL import Image

from fsl_core.data.reader import Unreadable, read_batches, read_image

CLEAN = photo("red", "clean", (96, 64))
GREY = CLEAN.convert("L")
WIDE = np.asarray(GREY).astype(np.uint16) * 257


def gap(first, second):
    return np.abs(read_image(first, 32).astype(int) - read_image(second, 32)).mean()


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return {"exif": exif.tobytes()}


FORMS = {
    "a.png": (CLEAN, {}, CLEAN, 0),
    "a.BMP": (CLEAN, {}, CLEAN, 0),
    "a.tiff": (CLEAN, {"compression": "tiff_lzw"}, CLEAN, 0),
    "a.webp": (CLEAN, {"lossless": True}, CLEAN, 0),
    "é 猫.JPG": (CLEAN, {"quality": 95}, CLEAN, 2),
    "a.HEIC": (CLEAN, {"quality": 95}, CLEAN, 2),
    "heic-named.jpg": (CLEAN, {"quality": 95, "format": "HEIF"}, CLEAN, 2),
    "turned.heic": (CLEAN.rotate(90, expand=True), turned(6) | {"quality": 95}, CLEAN, 2),
    "turned.jpg": (CLEAN.rotate(90, expand=True), turned(6) | {"quality": 95}, CLEAN, 2),
    "turned.tif": (CLEAN.rotate(-90, expand=True), turned(8), CLEAN, 0),
    "mirrored.png": (CLEAN.transpose(Image.Transpose.FLIP_LEFT_RIGHT), turned(2), CLEAN, 0),
    "cmyk.jpg": (CLEAN.convert("CMYK"), {"quality": 95}, CLEAN, 2),
    "cmyk.tif": (CLEAN.convert("CMYK"), {}, CLEAN, 0),
    "palette.png": (CLEAN.quantize(), {}, CLEAN, 2),
    "opaque.png": (CLEAN.convert("RGBA"), {}, CLEAN, 0),
    "clear.png": (Image.new("RGBA", (9, 9), 0), {}, Image.new("RGB", (9, 9), "white"), 0),
    "grey.png": (GREY, {}, GREY.convert("RGB"), 0),
    "16-bit.png": (Image.fromarray(WIDE), {}, GREY, 0),
    "16-bit.tif": (Image.fromarray(WIDE.astype(">u2")), {}, GREY, 0),
    "float.tif": (Image.fromarray((WIDE / 65535).astype(np.float32)), {}, GREY, 0),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_gives_the_clean_picture(name, tmp_path):
    image, options, clean, tolerance = FORMS[name]
    pillow_heif.register_heif_opener()
    image.save(tmp_path / name, **options)
    assert gap(tmp_path / name, clean) <= tolerance


def test_the_comparison_would_notice_a_turn():
    assert gap(CLEAN.rotate(90, expand=True), CLEAN) > 8


def test_arrays_of_any_usual_type():
    values = np.asarray(CLEAN)
    for array in (values, values / 255, values.astype(float), values.astype(int)):
        assert gap(array, CLEAN) == 0
    assert gap(WIDE, GREY) == gap(WIDE[..., None], GREY) == 0


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((3, 8, 8)), "shape"),
        (-np.ones((8, 8)), "values"),
        (np.full((8, 8), np.nan), "values"),
    ],
)
def test_a_doubtful_array_is_refused(array, cause):
    with pytest.raises(Unreadable, match=cause):
        read_image(array, 8)


def test_nothing_is_cropped():
    wide = Image.new("RGB", (400, 20))
    wide.paste("white", (0, 0, 25, 20))
    assert read_image(wide, 32)[:, 0].min() > 200


def png_claiming(path, width, height):
    Image.new("1", (1, 1)).save(path)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    return path


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [23_000, 100_000])
def test_a_huge_picture_is_refused_from_its_header(side, tmp_path):
    with pytest.raises(Unreadable, match="500 megapixels"):
        read_image(png_claiming(tmp_path / "a.png", side, side), 8)


@pytest.mark.filterwarnings("error")
def test_a_200_megapixel_photo_is_read(tmp_path):
    Image.new("1", (16_320, 12_240), 1).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png", 224).min() == 255


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic", "tif"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_off_file_is_named(suffix, kept, tmp_path):
    pillow_heif.register_heif_opener()
    path = tmp_path / f"cut.{suffix}"
    CLEAN.save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(Unreadable, match=path.name):
        list(read_batches([CLEAN, path], 8, 1))
