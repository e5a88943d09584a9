"""What all four extractors share: which files they take, what they see in them, and what they refuse."""

import io
import struct
import sys
import zlib

import numpy as np
import pytest
import simplejpeg
from PIL import Image, ImageFile, ImageOps

from hybridray.errors import Corrupt, Invalid, Unavailable, WrongType
from hybridray.features import cedd, image_info, phash, thumbnail
from hybridray.model.mime import mime_of
from hybridray.pictures import picture, source
from tests.features.drawn import (
    PICTURES,
    assert_shows,
    encode,
    every_extractor,
    grey_quarters,
    greys,
    noise,
    quarters,
    seen,
    with_orientation,
)

FORMATS = ["JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP", "JPEG2000", "ICO", "PPM"]


class FakeBlob:
    """A blob whose store fails once `good` bytes have been read."""

    def __init__(self, data, error=None, good=0):
        self.size, self.bytes_read = len(data), 0
        self._data, self._error, self._good = data, error, good

    def read(self):
        return self._deliver(self._data)

    def open(self):
        deliver = self._deliver

        class Stream(io.BytesIO):
            def read(self, size=-1):
                return deliver(super().read(size))

        return Stream(self._data)

    def _deliver(self, data):
        self.bytes_read += len(data)
        if self._error and self.bytes_read > self._good:
            raise self._error
        return data


@pytest.fixture
def streaming(monkeypatch):
    monkeypatch.setattr(source, "STREAM_ABOVE", 0)


@pytest.mark.parametrize("format", FORMATS)
def test_formats(format):
    data = encode(quarters(), format)
    assert_shows(data)
    assert image_info(data)["format"] == format
    assert mime_of("wrong.txt", data) in cedd.mimes


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations(format, orientation):
    stored = quarters()
    stored.info["exif"] = with_orientation({6: 8, 8: 6}.get(orientation, orientation)).tobytes()
    data = encode(ImageOps.exif_transpose(stored), format, exif=with_orientation(orientation))
    assert_shows(data)
    assert image_info(data)["orientation"] == orientation


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("P", "raw"), ("P", "tiff_lzw"), ("RGB", "jpeg"), ("RGBA", "tiff_adobe_deflate")],
)
def test_turned_tiffs_of_other_kinds(mode, compression):
    stored = quarters().transpose(Image.Transpose.ROTATE_90).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert_shows(encode(stored, "TIFF", compression=compression, tiffinfo={0x0112: 6}))


def test_a_fax():
    assert_shows(
        encode(grey_quarters("bool", 0, 1, 1, 0), "TIFF", compression="group4"), greys(0, 255, 255, 0)
    )


def test_an_orientation_in_xmp_is_ignored():
    xmp = b'<x tiff:Orientation="6"/>'
    assert_shows(encode(quarters(), "JPEG", xmp=xmp))
    assert_shows(encode(quarters(), "TIFF", tiffinfo={700: xmp}))


def test_heic():
    pytest.importorskip("hybridray.pictures.heif", exc_type=ImportError)
    data = (PICTURES / "turned.heic").read_bytes()
    assert_shows(data)
    info = image_info(data)
    assert (info["format"], info["orientation"], info["camera"]) == ("HEIF", 6, "Apple iPhone 15")
    for extract in (cedd, image_info, phash, thumbnail):
        with pytest.raises(Invalid):
            extract(data[:-20])


def test_heic_without_a_decoder_names_the_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "hybridray.pictures.heif", raising=False)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    picture.reader_of.cache_clear()
    with pytest.raises(ImportError, match="pip install pillow-heif"):
        cedd((PICTURES / "turned.heic").read_bytes())


def odd_jpegs():
    plain = encode(quarters(), "JPEG")
    cmyk = quarters().convert("CMYK")
    return {
        "trailing bytes": plain + b"\0 a motion photo's video" * 9,
        "stray bytes": plain.replace(b"\xff\xdb", b"\0\1\2\xff\xdb", 1),
        "fill bytes": plain.replace(b"\xff\xc0", b"\xff\xff\xff\xc0", 1),
        "stray bytes before the end": plain[:-2] + b"padding" * 9 + plain[-2:],
        "no end marker": plain[:-2],
        "progressive": encode(quarters(), "JPEG", progressive=True),
        "restart markers": encode(quarters(), "JPEG", restart_marker_blocks=2),
        "mpo": encode(quarters(), "MPO", save_all=True, append_images=[noise()]),
        "arithmetic": (PICTURES / "arithmetic.jpg").read_bytes(),
        "odd subsampling": (PICTURES / "odd_subsampling.jpg").read_bytes(),
        "cmyk": encode(cmyk, "JPEG"),
        "ycck": simplejpeg.encode_jpeg(255 - np.asarray(cmyk), colorspace="CMYK"),
    }


@pytest.mark.parametrize("oddity", odd_jpegs())
def test_odd_jpegs(oddity):
    assert_shows(odd_jpegs()[oddity])


@pytest.mark.parametrize(
    ("mode", "format"),
    [("CMYK", "TIFF"), ("YCbCr", "TIFF"), ("LAB", "TIFF"), ("RGBA", "PNG"), ("RGBA", "WEBP")],
)
def test_colour_modes(mode, format):
    assert_shows(encode(quarters().convert(mode), format))


@pytest.mark.parametrize(
    ("format", "dtype", "levels", "expected"),
    [
        ("JPEG", "u1", (0, 80, 160, 255), (0, 80, 160, 255)),
        ("TIFF", "bool", (0, 1, 1, 0), (0, 255, 255, 0)),
        ("PPM", "bool", (0, 1, 1, 0), (0, 255, 255, 0)),
        ("PNG", "<u2", (0, 256, 32896, 49344), (0, 1, 128, 192)),
        ("PPM", "<u2", (0, 256, 32896, 49344), (0, 1, 128, 192)),
        ("TIFF", ">u2", (0, 256, 32896, 65535), (0, 1, 128, 255)),
        ("JPEG2000", "<u2", (0, 256, 32896, 49344), (0, 1, 128, 192)),
        ("TIFF", "i4", (-1000, 0, 1000, 4000), (0, 51, 102, 255)),
        ("TIFF", "f4", (0.2, 0.4, 0.6, 0.8), (51, 102, 153, 204)),
        ("TIFF", "f4", (np.nan, 200, 600, 1000), (0, 51, 153, 255)),
    ],
)
def test_grey_of_every_depth_is_scaled(format, dtype, levels, expected):
    assert_shows(encode(grey_quarters(dtype, *levels), format), greys(*expected))


def test_deep_grey_in_which_zero_is_white():
    data = encode(grey_quarters("<u2", 0, 0, 65535, 65535), "TIFF", tiffinfo={262: 0})
    assert_shows(data, greys(255, 255, 0, 0))


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_alpha_lies_over_white(mode):
    image = Image.new(mode, (96, 64))
    image.putalpha(grey_quarters("u1", 0, 51, 204, 255))
    assert_shows(encode(image, "PNG"), greys(255, 204, 51, 0))


@pytest.mark.parametrize(("format", "dtype"), [("GIF", "u1"), ("PNG", "u1"), ("PNG", "<u2")])
def test_a_transparent_colour_is_white(format, dtype):
    image = grey_quarters(dtype, 0, 1, 1, 0)
    if dtype == "u1":
        image.putpalette([0, 0, 0, 90, 90, 90])
    assert_shows(encode(image, format, transparency=1), greys(0, 255, 255, 0))


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "AVIF", "TIFF"])
def test_the_first_of_several_frames(format):
    data = encode(quarters(), format, save_all=True, append_images=[noise(), noise().rotate(180)])
    assert_shows(data)
    assert image_info(data)["frames"] == 3


@every_extractor
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("share", [0.01, 0.5, 0.95])
def test_a_truncated_file_is_invalid(extract, format, share):
    data = encode(noise(), format)
    with pytest.raises(Invalid) as raised:
        extract(data[: int(len(data) * share)])
    assert "0x" not in str(raised.value) and len(str(raised.value)) < 160


@every_extractor
def test_half_a_jpeg_is_invalid_in_any_disguise(extract, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with_thumbnail = encode(noise(), "JPEG", exif=b"Exif\0\0" + encode(quarters().resize((8, 8)), "JPEG"))
    for data in (with_thumbnail, odd_jpegs()["arithmetic"], encode(noise(), "JPEG", progressive=True)):
        for padding in (b"", bytes(len(data))):
            with pytest.raises(Invalid, match="truncated"):
                extract(data[: len(data) * 3 // 4] + padding)


@every_extractor
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"Dear diary, this is no picture.", "not a picture.*Dear diary"),
        (b"\0\0\0\x0cjP  \r\n\x87\n\0\0\0\x14ftypmjp2", "not a picture.* is video/mj2"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a picture"),
    ],
)
def test_other_content_is_invalid(extract, data, cause):
    with pytest.raises(Invalid, match=cause):
        extract(data)


def claiming(format, side):
    """A small file whose header claims a square of this side."""
    data = encode(quarters(), format)
    if format == "PNG":
        header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
        return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    layout, order = {"JPEG": (">HH", (64, 96)), "GIF": ("<HH", (96, 64)), "BMP": ("<II", (96, 64))}[format]
    return data.replace(struct.pack(layout, *order), struct.pack(layout, side, side))


@every_extractor
@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "BMP"])
def test_a_huge_header_is_invalid(extract, format):
    with pytest.raises(Invalid, match="too large"):
        extract(claiming(format, 60_000))


@pytest.mark.slow
def test_a_200_megapixel_scan_of_blank_paper_is_read():
    data = encode(Image.new("L", (14_200, 14_200), 255), "JPEG", optimize=True)  # two bits for each block
    assert image_info(data)["width"] == 14_200
    assert simplejpeg.decode_jpeg(thumbnail(data)).min() == 255


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("RGB", "JPEG", {"optimize": True}),
        ("RGB", "JPEG", {"progressive": True}),
        ("CMYK", "JPEG", {"optimize": True}),
        ("1", "PNG", {"optimize": True}),
        ("L", "GIF", {}),
        ("L", "JPEG2000", {"tile_size": (1024, 64)}),
        ("1", "TIFF", {"compression": "group4", "strip_size": 2**30}),
        *(
            ("L", "TIFF", {"compression": compression, "strip_size": 2**30})
            for compression in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "lzma", "zstd", "jpeg")
        ),
    ],
)
def test_a_flat_panorama_is_read_however_well_it_compresses(mode, format, options):
    data = encode(Image.new(mode, (16_000, 1100 if format == "GIF" else 125)), format, **options)
    assert image_info(data)["width"] == 16_000
    assert np.ptp(simplejpeg.decode_jpeg(thumbnail(data))) == 0


@every_extractor
@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF"])
def test_a_few_bytes_that_claim_a_huge_picture_are_refused_undecoded(extract, format, monkeypatch):
    data = claiming(format, 13_000 if format == "GIF" else 22_000)
    monkeypatch.delattr(ImageFile.ImageFile, "load")
    monkeypatch.delattr(simplejpeg, "decode_jpeg")
    with pytest.raises(Invalid, match="truncated"):
        extract(data)


@every_extractor
@pytest.mark.parametrize("bare", [False, True])
def test_a_jpeg_2000_without_its_last_tile_is_invalid(extract, bare):
    data = encode(noise(), "JPEG2000", tile_size=(32, 32), no_jp2=bare)
    extract(data)
    for end in (data.rindex(b"\xff\x90\0\x0a"), -100):
        with pytest.raises(Invalid, match="truncated"):
            extract(data[:end] + b"\xff\xd9")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_pillows_own_limit_is_neither_applied_nor_changed(format, monkeypatch):
    data = encode(quarters(), format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert seen(data).shape == (64, 96, 3)
    assert simplejpeg.decode_jpeg(thumbnail(data)).shape == (64, 96, 3)
    assert Image.MAX_IMAGE_PIXELS == 10


@every_extractor
@pytest.mark.parametrize("format", FORMATS)
def test_a_streamed_blob_gives_what_its_bytes_give(extract, format, streaming):
    data = encode(noise(), format)
    np.testing.assert_equal(extract(FakeBlob(data)), extract(data))


def test_only_the_first_page_of_a_large_tiff_is_read(streaming):
    blob = FakeBlob(encode(noise(), "TIFF", save_all=True, append_images=[noise()] * 99))
    cedd(blob)
    assert blob.bytes_read < blob.size / 10


@every_extractor
@pytest.mark.parametrize("error", [Corrupt("a bad checksum"), Unavailable("no route")])
def test_a_stores_error_passes_through(extract, error):
    with pytest.raises(OSError) as raised:
        extract(FakeBlob(encode(noise(), "PNG"), error))
    assert raised.value is error


@every_extractor
@pytest.mark.filterwarnings("ignore:no route")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "JPEG2000", "WEBP"])
def test_a_stores_error_in_mid_stream_passes_through(extract, format, streaming):
    data, error = encode(noise().resize((400, 400)), format), Unavailable("no route")
    blob = FakeBlob(data)
    extract(blob)
    with pytest.raises(OSError) as raised:
        extract(FakeBlob(data, error, good=blob.bytes_read - 1))
    assert raised.value is error


def test_a_path_is_not_a_blob():
    with pytest.raises(WrongType, match="a blob or bytes, not str"):
        cedd("beach.jpg")
