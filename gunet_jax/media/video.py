"""Streams an ordinary video into HDR10, one frame at a time."""

import fractions
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from gunet_jax.errors import InputError
from gunet_jax.media import profiles
from gunet_jax.media.files import blaming, check_size, writing
from gunet_jax.media.formats import VIDEO_CONTAINERS
from gunet_jax.media.pq import BT2020_CODE, PQ_CODE

try:
    import av
    from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
except ImportError as error:
    raise InputError('video needs PyAV, which the "video" extra installs') from error

_UNSPECIFIED = 2
_SCALING = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# Other audio codecs are allowed in MP4 on paper, but few players accept them.
_MP4_AUDIO = {"aac", "mp3", "ac3", "eac3", "alac", "opus", "flac"}


def _to_pixels(frame: av.VideoFrame, reformatter: VideoReformatter) -> np.ndarray:
    """Upright (H, W, 3) sRGB values."""
    if frame.color_trc in profiles.HDR_TRANSFERS:
        raise InputError(f"is already HDR ({profiles.HDR_TRANSFERS[frame.color_trc]})")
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
    pixels = profiles.to_srgb(pixels, profiles.profile_for(frame.color_primaries))
    return np.rot90(pixels, round(frame.rotation / 90))


class Hdr10Writer:
    """Adds a 10-bit HEVC stream to a container, and encodes full-range uint16 PQ frames."""

    def __init__(self, container: Any, source: Any, peak_nits: float) -> None:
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
        if container.format.name != "matroska":
            codec.codec_tag = "hvc1"  # Apple's players open no other.

    def set_size(self, height: int, width: int, pixel_aspect: fractions.Fraction) -> None:
        self.stream.height, self.stream.width = height + height % 2, width + width % 2
        self.stream.codec_context.sample_aspect_ratio = pixel_aspect

    def to_frame(self, codes: np.ndarray) -> av.VideoFrame:
        if codes.shape[0] % 2 or codes.shape[1] % 2:  # 4:2:0 needs even sides.
            codes = np.pad(codes, [(0, side % 2) for side in codes.shape[:2]] + [(0, 0)], "edge")
        return self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(codes, format="rgb48le"),
            self.stream.width,
            self.stream.height,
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
    name = source.codec_context.codec.canonical_name
    if output.format.name == "matroska" or name in _MP4_AUDIO & output.supported_codecs:
        copy = output.add_stream_from_template(source)
        copy.metadata.update(source.metadata)

        def remux(packet: Any) -> None:
            if packet.size:
                packet.stream = copy
                output.mux(packet)

        return remux
    aac = output.add_stream("aac", rate=source.rate, layout=f"{source.channels}c")
    aac.bit_rate = 96_000 * source.channels

    def transcode(packet: Any) -> None:
        for frame in packet.decode() + ([] if packet.size else [None]):
            output.mux(aac.encode(frame))

    return transcode


def _open_video(file: Any) -> Any:
    # A file that is really a playlist must not make FFmpeg open other files or the network.
    container = av.open(file, container_options={"format_whitelist": "mov,matroska,avi,mpegts"})
    if not container.streams.video:
        raise InputError("has no video stream")
    stream = container.streams.video[0]
    check_size(stream.width, stream.height)
    return container


def _check_complete(container: Any, file_size: int) -> None:
    """FFmpeg ends quietly where a cut-off file does, though its index points further."""
    if any(e.pos + e.size > file_size for e in container.streams.video[0].index_entries):
        raise InputError("is truncated")


def convert_to_hdr10(
    source: Path, target: Path, expand: Callable[[np.ndarray], np.ndarray], *, peak_nits: float
) -> None:
    """Keeps timestamps and audio. `expand` maps each upright frame to uint16 PQ codes."""
    with blaming(source), source.open("rb") as file:
        with _open_video(file) as probe:
            _check_complete(probe, source.stat().st_size)
            first = next(probe.decode(video=0))
            height, width, _ = _to_pixels(first, VideoReformatter()).shape
        file.seek(0)
        with (
            _open_video(file) as clip,
            writing(target) as partial,
            av.open(str(partial), "w", VIDEO_CONTAINERS[target.suffix.lower()]) as output,
        ):
            video, reformatter = clip.streams.video[0], VideoReformatter()
            output.metadata.update(clip.metadata)
            writer = Hdr10Writer(output, video, peak_nits)
            aspect = video.sample_aspect_ratio or fractions.Fraction(1)
            writer.set_size(height, width, 1 / aspect if first.rotation % 180 else aspect)
            audio = {
                s.index: _audio_copier(output, s) for s in clip.streams.audio if s.codec_context
            }
            last_pts = None
            with tqdm(total=video.frames or None, unit="frame", delay=2, disable=None) as bar:
                for packet in clip.demux():
                    if packet.stream.index in audio:
                        audio[packet.stream.index](packet)
                    elif packet.stream.index == video.index:
                        with blaming(source):
                            frames = packet.decode()
                        for frame in frames:
                            result = writer.to_frame(expand(_to_pixels(frame, reformatter)))
                            pts = frame.pts
                            if pts is None or (last_pts is not None and pts <= last_pts):
                                pts = (last_pts or 0) + max(frame.duration, 1)  # As in some AVIs.
                            result.pts = last_pts = pts
                            result.time_base, result.duration = video.time_base, frame.duration
                            writer.write(result)
                            bar.update()
            writer.write(None)
