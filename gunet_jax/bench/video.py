"""Video: the whole conversion, the encoder alone, and our share beside the Python call."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from ml_collections import ConfigDict

from gunet_jax.bench.inputs import photo_of_size
from gunet_jax.bench.measure import Record, race
from gunet_jax.itmo.sequence import SequenceExpander
from gunet_jax.media.video import Hdr10Writer, convert_to_hdr10, to_pixels
from gunet_jax.zoo.loading import load

_FRAMES, _PEAK_NITS = 24, 1000


def video(config: ConfigDict) -> Iterator[Record]:
    """Times a slow pan, per frame."""
    model, photo = load("itmo"), photo_of_size(config.benchmark.peer_size)
    height, width, _ = photo.shape
    expand = SequenceExpander(model, peak_nits=_PEAK_NITS).pq_codes
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.mp4"), Path(folder, "out.mp4")
        with av.open(source, "w") as pan:
            stream = pan.add_stream("libx264", 24, width=width, height=height)
            for i in range(_FRAMES):
                pan.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(photo, 2 * i, axis=1))))
            pan.mux(stream.encode())
        with av.open(source) as clip, av.open(Path(folder, "unused.mp4"), "w") as unused:
            frames, reformatter = list(clip.decode(video=0)), VideoReformatter()

            def create_writer(container: object) -> Hdr10Writer:
                return Hdr10Writer(container, clip.streams.video[0], (height, width, 1), _PEAK_NITS)

            writer = create_writer(unused)

            def our_share() -> list[av.VideoFrame]:
                return [writer.to_frame(expand(to_pixels(frame, reformatter))) for frame in frames]

            def encode(ready: list[av.VideoFrame]) -> None:
                with av.open(target, "w") as output:
                    encoder = create_writer(output)
                    for frame, original in zip(ready, frames, strict=True):
                        frame.pts, frame.time_base = original.pts, original.time_base
                        encoder.write(frame)
                    encoder.write(None)

            calls: dict[str, Callable] = {
                "our share": our_share,
                "the Python call": lambda: [model(photo).shape for _ in frames],
                "the encoder alone": functools.partial(encode, our_share()),
                "file to file": lambda: convert_to_hdr10(
                    source, target, expand, peak_nits=_PEAK_NITS
                ),
            }
            for record in race(f"video, per frame, {width}x{height}", calls, 0):
                each = {key: record[key] / _FRAMES for key in ("seconds", "spread_seconds")}
                yield record | each | {"images_per_second": 1 / each["seconds"]}
