import io
import struct
import wave

import numpy as np
import pytest

from hybridray.errors import Invalid
from hybridray.features import clips, media_info
from hybridray.features.media import clips as cutting
from tests.features.media.recorded import RATE, film, sound, tone

LOSSLESS = [("wav", "pcm_s16le"), ("wav", "pcm_s24le"), ("flac", "flac"), ("aiff", "pcm_s16be")]
LOSSY = [("mp3", "libmp3lame"), ("ogg", "libopus"), ("ipod", "aac"), ("webm", "libopus")]


def heard(child):
    with wave.open(io.BytesIO(child["data"])) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16).reshape(-1, file.getnchannels())


def spans(children):
    return [(child["start"], child["end"]) for child in children]


@pytest.mark.parametrize("channels", [1, 2, 6])
@pytest.mark.parametrize(("format", "codec"), LOSSLESS)
def test_clips_hold_every_sample_once(format, codec, channels):
    samples = tone(2.5, channels)
    children = list(clips(1)(sound(samples, format, codec)))
    assert spans(children) == [(0, 1), (1, 2), (2, 2.5)]
    assert [child["name"] for child in children] == ["000000000.wav", "000001000.wav", "000002000.wav"]
    assert np.array_equal(np.concatenate(list(map(heard, children))), samples)


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(0.2, [(0, 0.2)]), (1, [(0, 1)]), (1.75, [(0, 1), (0.75, 1.75)]), (2, [(0, 1), (0.75, 1.75), (1.5, 2)])],
)
def test_overlapping_clips_each_hold_something_new(seconds, expected):
    samples = tone(seconds, 2)
    children = list(clips(1, overlap=0.25)(sound(samples, "wav", "pcm_s16le")))
    assert spans(children) == expected
    for child, (start, end) in zip(children, expected, strict=True):
        assert np.array_equal(heard(child), samples[round(start * RATE) : round(end * RATE)])


@pytest.mark.parametrize("overlap", [-1, 2, float("nan"), "1"])
def test_an_overlap_is_shorter_than_its_clip(overlap):
    with pytest.raises(Invalid, match="overlap must be"):
        clips(2, overlap)


@pytest.mark.parametrize(("format", "codec"), LOSSY)
def test_an_encoders_lead_in_does_not_shift_the_sound(format, codec):
    samples = tone(2.5, rate=48_000)
    children = list(clips(1)(data := sound(samples, format, codec, 48_000)))
    assert np.allclose(spans(children), [(0, 1), (1, 2), (2, 2.5)], atol=0.025)
    assert np.corrcoef(heard(children[1])[:, 0], samples[48_000:96_000, 0])[0, 1] > 0.95
    assert list(clips(1)(data)) == children


def test_a_film_gives_its_sound_and_a_silent_one_gives_nothing():
    assert np.allclose(spans(clips(2)(film(30, sound="aac"))), [(0, 2), (2, 3)], atol=0.025)
    assert list(clips(2)(film(3))) == []


def test_cover_art_and_tags_are_no_part_of_an_mp3():
    data = sound(tone(2), "mp3", "libmp3lame", cover=True)
    [plain], [tagged] = clips(5)(data), clips(5)(data + b"APETAGEX" + bytes(300))
    assert spans([plain]) == [(0, 2)]
    assert np.array_equal(heard(tagged)[: 2 * RATE], heard(plain))
    assert (media_info(data)["video_codec"], media_info(data)["width"]) == (None, None)


def test_a_gap_ends_a_clip_so_that_later_times_stay_true():
    assert spans(clips(0.75)(sound(tone(2), "matroska", gap=60))) == [
        (0, 0.75),
        (0.75, 1),
        (61, 61.75),
        (61.75, 62),
    ]


def test_a_change_of_format_ends_a_clip():
    data = sound(tone(1, 1, 48_000), "mpegts", "mp2", 48_000) + sound(
        tone(1, 2, 48_000), "mpegts", "mp2", 48_000
    )
    children = list(clips(5)(data))
    assert [heard(child).shape[1] for child in children] == [1, 2]
    assert np.allclose(spans(children), [(0, 1), (1, 2)], atol=0.05)


def test_a_wav_written_to_a_pipe_is_whole():
    data = bytearray(sound(tone(1)))
    for length in (4, data.index(b"data") + 4):
        data[length : length + 4] = b"\xff" * 4
    assert spans(clips(5)(data)) == [(0, 1)]


@pytest.mark.parametrize(("format", "codec"), LOSSLESS + LOSSY)
def test_sound_that_is_cut_off_is_refused(format, codec):
    data = sound(tone(3, rate=48_000), format, codec, 48_000)
    with pytest.raises(Invalid, match=r"cut off|damaged"):
        list(clips(1)(data[: len(data) * 2 // 3]))


@pytest.mark.parametrize(("format", "codec"), [("flac", "flac"), *LOSSY])
def test_a_hole_in_compressed_sound_is_noticed(format, codec):
    data = bytearray(sound(tone(3, rate=48_000), format, codec, 48_000))
    data[len(data) // 2 : len(data) // 2 + 2000] = bytes(2000)
    with pytest.raises(Invalid, match="damaged"):
        list(clips(1)(data))


def test_a_clip_has_a_limit(monkeypatch):
    monkeypatch.setattr(cutting, "MOST_BYTES", 3 * RATE)
    data = sound(tone(4))
    assert len(list(clips(1)(data))) == 4
    with pytest.raises(Invalid, match="fewer seconds"):
        list(clips(4)(data))


def id3(length):
    content = np.random.default_rng(0).bytes(length)
    return b"ID3\3\0\0" + bytes(length >> shift & 127 for shift in (21, 14, 7, 0)) + content


@pytest.mark.parametrize(("format", "codec"), [("adts", "aac"), ("flac", "flac"), ("ogg", "libopus")])
def test_a_large_tag_hides_no_sound(format, codec):
    data = sound(tone(1, rate=48_000), format, codec, 48_000)
    assert list(clips()(id3(2 << 20) + data)) == list(clips()(data))


@pytest.mark.parametrize(("format", "codec"), [("mp3", "libmp3lame"), ("ac3", "ac3"), ("wv", "wavpack")])
def test_closing_tags_change_nothing(format, codec):
    data, cover = sound(tone(1, rate=48_000), format, codec, 48_000), np.random.default_rng(0).bytes(50_000)
    edge = b"APETAGEX" + struct.pack("<4I8x", 2000, len(cover) + 32, 1, 1 << 31)
    tagged = data + edge + cover + edge + b"TAG" + bytes(125)
    assert list(clips()(tagged)) == list(clips()(data))
    assert media_info(tagged) == media_info(data)


def test_junk_before_an_mp3_and_padding_after_an_ogg_are_no_damage():
    mp3, ogg = sound(tone(2), "mp3", "libmp3lame"), sound(tone(2), "ogg", "libopus")
    assert list(clips()(b"\xde\xad\xbe\xef" * 50_000 + mp3)) == list(clips()(mp3))
    assert list(clips()(ogg + bytes(500))) == list(clips()(ogg))


def test_a_film_without_its_head_does_not_pass_for_an_mp3():
    data = film(30, "avi", "wmv2", sound="libmp3lame")
    with pytest.raises(Invalid, match="damaged"):
        list(clips()(b"\xde\xad\xbe\xef" * 50_000 + data[6000:]))


def test_joined_mp3s_are_read_past_their_tags():
    data = sound(tone(2, rate=48_000), "mp3", "libmp3lame", 48_000)
    joined = data + b"TAG" + bytes(125) + id3(200_000) + data
    assert np.allclose(spans(clips()(joined)), [(0, 4)], atol=0.15)


def test_joined_oggs_last_as_long_as_both():
    joined = sound(tone(2), "ogg", "libopus") + sound(tone(1), "ogg", "libopus")
    assert media_info(joined)["duration"] == pytest.approx(3, abs=0.05)


def test_a_pause_in_an_amr_recording_is_silence():
    speech, comfort_noise, no_data = b"\x04" + bytes(range(12)), b"\x44" + bytes(5), b"\x7c"
    [clip] = clips()(b"#!AMR\n" + speech * 25 + comfort_noise + no_data * 49 + speech * 25)
    assert spans([clip]) == [(0, 2)]
    assert not heard(clip)[RATE // 2 : RATE * 3 // 2].any()


def test_a_part_of_a_dvd_may_begin_within_a_packet():
    data = sound(tone(4, rate=48_000), "dvd", "ac3", 48_000)
    [whole], [part] = clips()(data), clips()(data[2048 * 5 :])
    assert part["end"] > 3
    assert np.corrcoef(heard(part)[-96_000:, 0], heard(whole)[-96_000:, 0])[0, 1] > 0.999


def test_a_lead_in_changes_no_name():
    delayed = list(clips(1)(bytes(100_000) + sound(tone(1.5, rate=48_000), "mp3", "libmp3lame", 48_000)))
    assert delayed[0]["start"] > 0
    assert [child["name"] for child in delayed] == ["000000000.wav", "000001000.wav"]


def test_an_mp3_whose_end_was_never_downloaded_is_refused():
    data = sound(tone(3, rate=48_000), "mp3", "libmp3lame", 48_000)
    with pytest.raises(Invalid, match="damaged"):
        list(clips()(data[:-5000] + bytes(5000)))


@pytest.mark.parametrize(
    ("format", "video", "audio"),
    [
        ("avi", "mpeg4", "pcm_s16le"),
        ("asf", "wmv2", "mp2"),
        ("mp4", "libx264", "libopus"),
        ("mov", "mpeg4", "libmp3lame"),
        ("vob", "mpeg2video", "mp2"),
        ("mxf", "mpeg2video", "pcm_s16le"),
    ],
)
def test_a_hole_in_a_films_sound_is_noticed(format, video, audio):
    data = bytearray(film(100, format, video, fps=25, sound=audio))
    assert np.allclose(spans(clips()(data)), [(0, 4)], atol=0.1)
    half = len(data) // 2
    for damaged in (
        data[:half] + bytes(8000) + data[half + 8000 :],
        data[:half] + np.random.default_rng(0).bytes(8000) + data[half + 8000 :],
        data[:half].ljust(len(data), b"\0"),
    ):
        with pytest.raises(Invalid, match=r"cut off|damaged"):
            list(clips()(damaged))
