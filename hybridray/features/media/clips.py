"""A recording's sound in clips of equal length, as WAV files."""

from __future__ import annotations

import io
import wave
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from hybridray.errors import Invalid
from hybridray.features.media.pyav import av
from hybridray.features.media.recording import Recording, codec_of, open_recording, prepare_decoder
from hybridray.features.media.recording import seconds as seconds_of
from hybridray.features.media.tags import between_tags
from hybridray.pictures.source import Source

MOST_BYTES = 1 << 30
_GAP = 0.1  # seconds
_BEGIN_ANYWHERE = {"aac", "ac3", "eac3", "mpeg", "mpegts"}  # even in the middle of a packet
_AMR_PAUSE_BYTES, _AMR_FRAMES_A_SECOND = 7, 50


def clips(source: Source, seconds: float, overlap: float) -> Iterator[dict[str, object]]:
    """A clip is named for its first millisecond, less any lead-in, which FFmpeg's versions differ on."""
    with open_recording(source) as recording:
        recording.check_whole()
        millisecond, lead_in = -1, None
        for start, end, data in _cut(recording, seconds, overlap):
            if lead_in is None:
                lead_in = start if start < _GAP else 0
            millisecond = max(millisecond + 1, round((start - lead_in) * 1000))
            yield {
                "name": f"{millisecond:09}.wav",
                "data": data,
                "start": round(start, 6),
                "end": round(end, 6),
            }


def _cut(recording: Recording, seconds: float, overlap: float) -> Iterator[tuple[float, float, bytes]]:
    stretch = None
    for time, frame in _sound(recording):
        if stretch is None or not stretch.goes_on_with(time, frame):
            yield from stretch.rest() if stretch else ()
            stretch = _Stretch(max(0.0, time or 0, stretch.end if stretch else 0), frame, seconds, overlap)
        yield from stretch.add(frame)
    yield from stretch.rest() if stretch else ()


def _sound(recording: Recording) -> Iterator[tuple[float | None, av.AudioFrame]]:
    if (track := recording.audio) is None:
        return
    prepare_decoder(track)
    samples, failure = 0, None
    is_mp3, packets = recording.demuxer == "mp3", recording.packets(track)
    for number, packet in enumerate(chain(between_tags(packets) if is_mp3 else packets, [None])):
        try:
            frames = _decode(track, packet)
        except av.FFmpegError as error:
            if is_mp3:
                failure = error if samples else None  # junk before or after it passes for packets
            elif samples or number > 2 or recording.demuxer not in _BEGIN_ANYWHERE:
                raise
            continue
        for frame in frames:
            if failure:
                raise failure
            stamp = None if is_mp3 and samples else frame.pts  # an MP3's are counted up, even within a tag
            samples += frame.samples
            yield None if stamp is None else seconds_of(track, stamp) - recording.origin, frame
    if recording.demuxer == "flac" and samples < (track.duration or 0):
        raise Invalid("the file is damaged: it lacks some of the samples that its header counts")
    if not samples:
        raise Invalid("the file's audio track has no sound that can be decoded")


def _decode(track: av.AudioStream, packet: av.Packet[Any] | None) -> list[av.AudioFrame]:
    """A phone marks each pause in speech with a tiny AMR packet, which FFmpeg cannot decode."""
    if packet is None or packet.size > _AMR_PAUSE_BYTES or codec_of(track) not in ("amr_nb", "amr_wb"):
        return track.codec_context.decode(packet)
    samples = np.zeros((1, track.sample_rate // _AMR_FRAMES_A_SECOND), np.float32)
    silence = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
    silence.sample_rate, silence.pts = track.sample_rate, packet.pts
    return [silence]


class _Stretch:
    """Sound of one format, with no gap in it. Ending a clip at a gap keeps its times true to the frames'."""

    def __init__(self, start: float, first: av.AudioFrame, seconds: float, overlap: float) -> None:
        self._start, self._format = start, _format_of(first)
        self._rate, self._channels = first.sample_rate, first.layout.nb_channels
        self._sample_bytes = 2 * self._channels
        self._clip_bytes = max(1, round(min(seconds * self._rate, MOST_BYTES))) * self._sample_bytes
        overlap_bytes = round(overlap * self._rate) * self._sample_bytes
        self._step_bytes = max(self._clip_bytes - overlap_bytes, self._sample_bytes)
        self._to_pcm = av.AudioResampler("s16")
        self._held, self._given = bytearray(), 0

    @property
    def end(self) -> float:
        return self._time(self._given + len(self._held))

    def goes_on_with(self, time: float | None, frame: av.AudioFrame) -> bool:
        return _format_of(frame) == self._format and (time is None or time < self.end + _GAP)

    def add(self, frame: av.AudioFrame) -> Iterator[tuple[float, float, bytes]]:
        for pcm in self._to_pcm.resample(frame):
            self._held += memoryview(pcm.planes[0])[: pcm.samples * self._sample_bytes]
        if len(self._held) > MOST_BYTES:
            raise Invalid(
                f"a clip would have over {MOST_BYTES:,} bytes, which is the limit; ask for fewer seconds"
            )
        while len(self._held) >= self._clip_bytes:
            yield self._clip(self._clip_bytes)
            del self._held[: self._step_bytes]
            self._given += self._step_bytes

    def rest(self) -> Iterator[tuple[float, float, bytes]]:
        repeated = self._clip_bytes - self._step_bytes if self._given else 0
        if len(self._held) > repeated:
            yield self._clip(len(self._held))

    def _clip(self, length: int) -> tuple[float, float, bytes]:
        file = io.BytesIO()
        with wave.open(file, "wb") as writer:
            writer.setparams((self._channels, 2, self._rate, 0, "NONE", ""))
            writer.writeframes(self._held[:length])
        return self._time(self._given), self._time(self._given + length), file.getvalue()

    def _time(self, offset: int) -> float:
        return self._start + offset / (self._sample_bytes * self._rate)


def _format_of(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate
