"""Every way of saving one picture gives the same pixels."""

import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from helpers import noise_set
from photos import photo
from PIL import Image

from fsl_core import ImageSet, as_input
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
    "turned.heic": (
        CLEAN.rotate(90, expand=True),
        turned(6) | {"quality": 95},
        CLEAN,
        2,
    ),
    "turned.jpg": (
        CLEAN.rotate(90, expand=True),
        turned(6) | {"quality": 95},
        CLEAN,
        2,
    ),
    "turned.tif": (CLEAN.rotate(-90, expand=True), turned(8), CLEAN, 0),
    "mirrored.png": (
        CLEAN.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        turned(2),
        CLEAN,
        0,
    ),
    "cmyk.jpg": (CLEAN.convert("CMYK"), {"quality": 95}, CLEAN, 2),
    "cmyk.tif": (CLEAN.convert("CMYK"), {}, CLEAN, 0),
    "palette.png": (CLEAN.quantize(), {}, CLEAN.quantize().convert("RGB"), 0),
    "opaque.png": (CLEAN.convert("RGBA"), {}, CLEAN, 0),
    "clear.png": (
        Image.new("RGBA", (9, 9), 0),
        {},
        Image.new("RGB", (9, 9), "white"),
        0,
    ),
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
        (np.full((8, 8), np.nan), "values"),
    ],
)
def test_a_doubtful_array_is_refused(array, cause):
    with pytest.raises(Unreadable, match=cause):
        read_image(array, 8)


RAMP = np.tile(np.arange(256), (8, 1))
RANGES = {
    "8 bits in 16": RAMP.astype("u2"),
    "8 bits, signed": RAMP.astype("i2"),
    "10 bits": (4 * RAMP).astype("u2"),
    "12 bits": (16 * RAMP).astype("u2"),
    "a hair over 1": RAMP / 255 * 1.0000001,
    "-1 to 1": RAMP / 127.5 - 1,
    "CT values": (8 * RAMP - 1000).astype("f4"),
    "faint floats": RAMP / 1e5,
    "with gaps": np.where(RAMP == 0, np.nan, RAMP / 255),
}


@pytest.mark.parametrize("name", RANGES)
def test_any_usual_range_fills_the_eight_bits(name, tmp_path):
    values = RANGES[name]
    Image.fromarray(values.astype("f4") if values.dtype.kind == "f" else values).save(
        tmp_path / "a.tif"
    )
    assert (
        gap(values, RAMP.astype("u1")) < 1
        and gap(tmp_path / "a.tif", RAMP.astype("u1")) < 1
    )


def test_tensors_of_any_usual_form_give_one_set():
    data = noise_set([3, 2])
    for images in (data.images / 255, as_input(data.images), data.images.long()):
        assert ImageSet.from_tensors(images, data.labels).hash == data.hash


def png_chunk(kind, content):
    return (
        len(content).to_bytes(4)
        + kind
        + content
        + zlib.crc32(kind + content).to_bytes(4)
    )


def deep_png(values, extra=b""):
    header = struct.pack(">IIBBBBB", *values.shape[1::-1], 16, 2, 0, 0, 0)
    rows = zlib.compress(
        b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    )
    chunks = (
        png_chunk(b"IHDR", header),
        extra,
        png_chunk(b"IDAT", rows),
        png_chunk(b"IEND", b""),
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def deep_tiff(values):
    (height, width, bands), pixels = values.shape, values.astype("<u2").tobytes()
    tags = {
        256: width,
        257: height,
        258: 16,
        259: 1,
        262: 2 if bands == 3 else 1,
        273: 8,
    }
    tags |= {277: bands, 278: height, 279: len(pixels)}
    table = b"".join(
        struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items()
    )
    start = b"II*\0" + struct.pack("<I", 8 + len(pixels))
    return start + pixels + struct.pack("<H", len(tags)) + table + bytes(4)


@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("encode", [deep_png, deep_tiff])
def test_deep_colour_is_read_in_full(encode, white, tmp_path):
    (tmp_path / "a").write_bytes(encode((np.asarray(CLEAN) / 255 * white).round()))
    assert gap(tmp_path / "a", CLEAN) == 0


def test_a_tiff_of_many_bands_is_not_called_damaged(tmp_path):
    (tmp_path / "a.tif").write_bytes(deep_tiff(np.ones((4, 4, 13))))
    with pytest.raises(Unreadable, match="13 bands"):
        read_image(tmp_path / "a.tif", 8)


def test_odd_metadata_does_no_harm(tmp_path):
    # An orientation, and a resolution that is text.
    tags = struct.pack("<HHI4s", 274, 3, 1, b"\6") + struct.pack(
        "<HHI4s", 282, 2, 3, b"72"
    )
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    CLEAN.rotate(90, expand=True).save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert gap(tmp_path / "a.jpg", CLEAN) < 2
    huge = png_chunk(b"zTXt", b"note\0\0" + zlib.compress(bytes(2**21)))
    for extra in (
        huge,
        png_chunk(b"tEXt", b"a\0b")[:-1] + b"?",
        png_chunk(b"eXIf", b"odd"),
    ):
        (tmp_path / "a.png").write_bytes(deep_png(np.asarray(CLEAN, "u2") * 257, extra))
        assert gap(tmp_path / "a.png", CLEAN) == 0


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
