"""Streams an ordinary video into HDR10, one frame at a time."""

import fractions
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from gunet_jax.errors import InputError
from gunet_jax.media.color import profiles, spaces
from gunet_jax.media.color.spaces import BT2020_CODE, HDR_TRANSFERS, PQ_CODE, SRGB
from gunet_jax.media.files import blaming, check_size, decoding, naming, writing
from gunet_jax.media.formats import VIDEO_CONTAINERS

try:
    import av
    from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
except ImportError as error:
    raise InputError('video needs PyAV, which the "video" extra installs') from error

_UNSPECIFIED = 2
_WIDE_PRIMARIES = (BT2020_CODE, 12)
_DURATION_SLACK = 0.2  # Seconds by which a complete file's packets may end early.
_SCALING = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# Other audio codecs are allowed in MP4 on paper, but few players accept them.
_MP4_AUDIO = {"aac", "mp3", "ac3", "eac3", "alac", "opus", "flac"}


def to_pixels(frame: av.VideoFrame, reformatter: VideoReformatter) -> np.ndarray:
    """Upright (H, W, 3) sRGB values."""
    if frame.color_trc in HDR_TRANSFERS:
        raise InputError(f"is already HDR ({HDR_TRANSFERS[frame.color_trc]})")
    # Untagged video is BT.709 from HD up, as players assume; FFmpeg would take BT.601.
    guess = frame.colorspace == _UNSPECIFIED and min(frame.width, frame.height) > 576
    pixels = reformatter.reformat(
        frame,
        format="rgb48le" if frame.format.components[0].bits > 8 else "rgb24",
        src_colorspace=Colorspace.ITU709 if guess else None,
        src_color_range=frame.color_range,
        dst_color_range=ColorRange.JPEG,
        interpolation=_SCALING,
    ).to_ndarray()
    if frame.color_primaries in _WIDE_PRIMARIES:
        pixels = profiles.convert(pixels, spaces.from_code_points(frame.color_primaries, 0), SRGB)
    return np.rot90(pixels, round(frame.rotation / 90))


class Hdr10Writer:
    """Adds a 10-bit HEVC stream to a container, and encodes full-range uint16 PQ frames."""

    def __init__(
        self, container: Any, source: Any, size: tuple[int, int, Any], peak_nits: float
    ) -> None:
        self._container, self._reformatter = container, VideoReformatter()
        # Mastering primaries are BT.2020 in units of 0.00002, luminances in 0.0001 cd/m^2.
        mastering = "G(8500,39850)B(6550,2300)R(35400,14600)WP(15635,16450)"
        parameters = (
            f"log-level=none:hdr10=1:repeat-headers=1:max-cll={round(peak_nits)},0"
            f":master-display={mastering}L({round(peak_nits * 10000)},1)"
        )
        self.stream = container.add_stream(
            "libx265",
            rate=source.guessed_rate or 30,
            options={"crf": "18", "preset": "veryfast", "x265-params": parameters},
        )
        self.stream.time_base = source.time_base
        codec = self.stream.codec_context
        codec.time_base, codec.pix_fmt = source.time_base, "yuv420p10le"
        codec.color_primaries, codec.color_trc = BT2020_CODE, PQ_CODE
        codec.colorspace, codec.color_range = BT2020_CODE, ColorRange.MPEG
        height, width, codec.sample_aspect_ratio = size
        codec.height, codec.width = height + height % 2, width + width % 2
        if container.format.name != "matroska":
            codec.codec_tag = "hvc1"  # Apple's players open no other.

    def to_frame(self, codes: np.ndarray) -> av.VideoFrame:
        if codes.shape[0] % 2 or codes.shape[1] % 2:  # 4:2:0 needs even sides.
            codes = np.pad(codes, [(0, side % 2) for side in codes.shape[:2]] + [(0, 0)], "edge")
        return self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(codes, format="rgb48le"),
            self.stream.codec_context.width,
            self.stream.codec_context.height,
            "yuv420p10le",
            dst_colorspace=Colorspace.BT2020,
            src_color_range=ColorRange.JPEG,
            dst_color_range=ColorRange.MPEG,
        )

    def write(self, frame: av.VideoFrame | None) -> None:
        """None flushes the encoder."""
        self._container.mux(self.stream.encode(frame))


def _audio_copier(output: Any, source: Any) -> Callable[[Any], None]:
    """Takes the source's packets; copies them if the container allows, else encodes AAC."""
    decoder = source.codec_context
    name = decoder.codec.canonical_name
    if output.format.name == "matroska" or name in _MP4_AUDIO & output.supported_codecs:
        copy = output.add_stream_from_template(source)
        copy.metadata.update(source.metadata)

        def remux(packet: Any) -> None:
            if packet.size:
                packet.stream = copy
                output.mux(packet)

        return remux
    aac = output.add_stream("aac", rate=decoder.sample_rate, layout=f"{decoder.channels}c")
    aac.codec_context.bit_rate = 96_000 * decoder.channels

    def transcode(packet: Any) -> None:
        for frame in packet.decode() + ([] if packet.size else [None]):
            output.mux(aac.encode(frame))

    return transcode


def _open_video(file: Any) -> Any:
    file.seek(0)
    # A file that is really a playlist must not make FFmpeg open other files or the network.
    container = av.open(file, container_options={"format_whitelist": "mov,matroska,avi,mpegts"})
    if not container.streams.video:
        raise InputError("has no video stream")
    codec = container.streams.video[0].codec_context
    check_size(codec.width, codec.height)
    return container


def _check_complete(clip: Any, file_size: int) -> None:
    """FFmpeg ends quietly where a cut-off file does, though its index or duration go further."""
    cut = any(entry.pos + entry.size > file_size for entry in clip.streams.video[0].index_entries)
    if "matroska" in clip.format.name and clip.duration:
        ends = (((p.pts or 0) + (p.duration or 0)) * p.time_base for p in clip.demux() if p.size)
        cut = max(ends, default=0) < clip.duration / av.time_base - _DURATION_SLACK
    if cut:
        raise InputError("is truncated")


def _upright_size(file: Any) -> tuple[int, int, fractions.Fraction]:
    """Height, width and a pixel's aspect. Only a decoded frame tells the rotation."""
    with _open_video(file) as clip:
        if (first := next(clip.decode(video=0), None)) is None:
            raise InputError("has no frames")
        height, width, _ = to_pixels(first, VideoReformatter()).shape
        aspect = clip.streams.video[0].sample_aspect_ratio or fractions.Fraction(1)
    return height, width, 1 / aspect if round(first.rotation / 90) % 2 else aspect


def _frames(clip: Any, source: Path, audio: Mapping[int, Callable]) -> Iterator[av.VideoFrame]:
    """Decodes the video, and hands each audio stream's packets to its function on the way."""
    video, last_pts = clip.streams.video[0], None
    for packet in clip.demux():
        if packet.stream.index in audio:
            audio[packet.stream.index](packet)
        elif packet.stream.index == video.index:
            with blaming(source):
                frames = packet.decode()
            for frame in frames:
                if frame.pts is None or (last_pts is not None and frame.pts <= last_pts):
                    frame.pts = (last_pts or 0) + max(frame.duration, 1)  # As some AVIs need.
                last_pts = frame.pts
                yield frame


def convert_to_hdr10(
    source: Path, target: Path, expand: Callable[[np.ndarray], np.ndarray], *, peak_nits: float
) -> None:
    """Keeps timestamps and audio. `expand` maps each upright frame to uint16 PQ codes."""
    with naming(source), decoding(av.FFmpegError), source.open("rb") as file:
        with decoding():
            with _open_video(file) as clip:
                _check_complete(clip, source.stat().st_size)
            size = _upright_size(file)
        with (
            _open_video(file) as clip,
            writing(target) as partial,
            av.open(str(partial), "w", VIDEO_CONTAINERS[target.suffix.lower()]) as output,
        ):
            video, reformatter = clip.streams.video[0], VideoReformatter()
            output.metadata.update(clip.metadata)
            writer = Hdr10Writer(output, video, size, peak_nits)
            audio = {
                s.index: _audio_copier(output, s) for s in clip.streams.audio if s.codec_context
            }
            frames = _frames(clip, source, audio)
            for frame in tqdm(
                frames, total=video.frames or None, unit="frame", delay=2, disable=None
            ):
                result = writer.to_frame(expand(to_pixels(frame, reformatter)))
                result.pts, result.duration = frame.pts, frame.duration
                result.time_base = video.time_base
                writer.write(result)
            writer.write(None)
