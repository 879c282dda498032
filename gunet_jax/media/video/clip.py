"""What a video file and a numbered sequence of images have in common."""

import concurrent.futures
import contextlib
from collections import deque
from collections.abc import Callable, Generator, Iterable
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from gunet_jax.errors import InputError
from gunet_jax.media.video.frames import Colors, Frame
from gunet_jax.media.video.packets import Timeline

_FRAMES_AHEAD = 2


class Clip(NamedTuple):
    """It holds no open file, so its frames can be read any number of times."""

    path: Path
    decode: Callable[[], Generator[Frame, None, None]]
    colors: Colors
    size: tuple[int, int]
    """The height and width of every frame."""
    time_base: Fraction
    rate: Fraction
    """Frames a second. Each field of an interlaced clip counts as a frame."""
    count: int  # type: ignore[assignment]
    """About how many frames there are."""
    pixel_aspect: Fraction = Fraction(1)
    is_interlaced: bool = False
    timeline: Timeline | None = None
    """None if there is no container whose other tracks could be kept."""
    remarks: tuple[str, ...] = ()
    """What the user should know about how the clip is read."""

    def check_is_sdr(self) -> None:
        if self.colors.hdr_kind:
            raise InputError(f"is already HDR ({self.colors.hdr_kind})")

    def frames(self) -> Generator[Frame, None, None]:
        """Decodes ahead of the caller, in another thread, and shows the progress."""
        with (
            contextlib.closing(self.decode()) as source,
            concurrent.futures.ThreadPoolExecutor(1) as thread,
        ):
            coming = deque(thread.submit(next, source, None) for _ in range(_FRAMES_AHEAD))

            def take() -> Frame | None:
                coming.append(thread.submit(next, source, None))
                return coming.popleft().result()

            yield from with_progress(iter(take, None), self.count)


def with_progress[Item](frames: Iterable[Item], count: int) -> Iterable[Item]:
    return tqdm(frames, total=count or None, unit="frame", delay=2, disable=None)
