import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace

from gunet_jax.inference.tiles import map_tiles
from gunet_jax.itmo.sequence import SequenceExpander

TIMES = [0, 40, 80, 200, 240, 500]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch, itmo):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gunet_jax.cli.expand.load_expander", lambda name: itmo)


@pytest.fixture(scope="module")
def picture():
    picture = np.full((64, 96, 3), (120, 60, 40), np.uint8)
    picture[:32, :48] = (40, 110, 70)
    return picture


def write_clip(path, picture, *, matrix=1, full_range=False, rotation=0, audio="aac"):
    with av.open(
        path, "w", options={"movflags": "faststart"} if path.endswith("mp4") else {}
    ) as clip:
        video = clip.add_stream("libx264", 25, width=96, height=64, options={"crf": "4"})
        video.time_base = video.codec_context.time_base = Fraction(1, 1000)
        levels = ColorRange.JPEG if full_range else ColorRange.MPEG
        video.codec_context.colorspace, video.codec_context.color_range = matrix, levels
        video.set_display_rotation(rotation)
        sound = clip.add_stream(audio, 48000, layout="mono")
        for time in TIMES:
            frame = av.VideoFrame.from_ndarray(picture).reformat(
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709 if matrix == 1 else Colorspace.ITU601,
                dst_color_range=levels,
            )
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            clip.mux(video.encode(frame))
        tone = av.AudioFrame.from_ndarray(
            np.sin(np.arange(24000) / 9, dtype=np.float32)[None] / 2, "flt", "mono"
        )
        tone.sample_rate, tone.pts = 48000, 0
        clip.mux(sound.encode(tone) + sound.encode() + video.encode())


def audio_packets(path):
    with av.open(path) as clip:
        return [bytes(packet) for packet in clip.demux(audio=0)]


@pytest.mark.parametrize(("matrix", "full_range", "rotation"), [(1, False, 0), (6, True, 90)])
def test_a_clip_becomes_hdr10_with_its_colours_times_and_sound(
    gunet, picture, matrix, full_range, rotation
):
    write_clip("in.mp4", picture, matrix=matrix, full_range=full_range, rotation=rotation)
    assert gunet("expand", "in.mp4", "-o", "out.mp4", "--strength", 0) == (0, "", [])
    with av.open("out.mp4") as clip:
        frames, codec = list(clip.decode(video=0)), clip.streams.video[0].codec_context
        tags = (codec.name, codec.pix_fmt, codec.color_primaries, codec.color_trc, codec.colorspace)
        assert tags == ("hevc", "yuv420p10le", 9, 16, 9)
        kinds = {kind.name for kind in frames[0].side_data}
    assert {"MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"} <= kinds
    assert [round(1000 * frame.time) for frame in frames] == TIMES
    assert audio_packets("out.mp4") == audio_packets("in.mp4")

    # BT.2100's formulas by hand: at a strength of 0, the two colours stay as they were.
    linear = ((np.rot90(picture, rotation // 90) / 255 + 0.055) / 1.055) ** 2.4
    to_2020 = np.array(
        [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    )
    raised = (linear @ to_2020.T * 0.0203) ** 0.1593017578125
    signal = ((0.8359375 + 18.8515625 * raised) / (1 + 18.6875 * raised)) ** 78.84375
    luma = signal @ [0.2627, 0.6780, 0.0593]
    planes = [
        np.frombuffer(p, np.uint16).reshape(p.height, -1)[:, : p.width] for p in frames[2].planes
    ]
    assert np.percentile(np.abs(planes[0] - (64 + 876 * luma)), 85) < 3
    red = 512 + 896 * (signal[..., 0] - luma)[::2, ::2] / 1.4746
    assert np.percentile(np.abs(planes[2] - red), 80) < 3
    assert "already HDR" in gunet("expand", "out.mp4", "-o", "twice.mp4")[2][0]


def test_sound_that_mp4_cannot_hold_is_converted(gunet, picture):
    write_clip("in.mkv", picture, audio="pcm_s16le")
    assert gunet("expand", "in.mkv", "-o", "out")[0] == 0
    with av.open("out/in.mp4") as clip:
        sound = np.hstack([frame.to_ndarray() for frame in clip.decode(audio=0)])
    assert sound.size == pytest.approx(24000, abs=2100) and sound.std() == pytest.approx(
        0.35, abs=0.03
    )


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv"])
def test_a_truncated_clip_leaves_nothing(gunet, picture, tmp_path, name):
    write_clip(name, picture)
    data = (tmp_path / name).read_bytes()
    for length in (0, 300, len(data) // 2):
        (tmp_path / name).write_bytes(data[:length])
        status, _, (line,) = gunet("expand", name, "-o", "out.mp4")
        assert status == 1 and name in line
        assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_missing_extra_is_named(gunet, picture, monkeypatch):
    write_clip("in.mp4", picture)
    monkeypatch.setitem(sys.modules, "av", None)
    monkeypatch.delitem(sys.modules, "gunet_jax.media.video", raising=False)
    status, _, (line,) = gunet("expand", "in.mp4", "-o", "out.mp4")
    assert status == 1 and '"video" extra' in line


def test_a_static_scene_flickers_less_than_frame_by_frame_and_a_cut_leaves_no_trace(
    itmo, coffee, rocket
):
    rng, scene = np.random.default_rng(0), coffee[::2, ::2] * 1.4
    frames = [
        np.clip(scene + rng.normal(0, 2, scene.shape), 0, 255).astype(np.uint8) for _ in range(16)
    ]
    sequence = SequenceExpander(itmo)

    def flicker(lights):
        bright = scene.min(axis=-1) > 270  # Clipped in every frame, so any change is the model's.
        return np.abs(np.diff([np.log(light[bright]) for light in lights], axis=0)).mean()

    steady = flicker([map_tiles(sequence.renditions(frame).light, frame) for frame in frames])
    assert steady < 0.25 * flicker([itmo(frame) for frame in frames])
    after_cut = np.ascontiguousarray(rocket[-200:, :300])
    np.testing.assert_array_equal(
        map_tiles(sequence.renditions(after_cut).light, after_cut), itmo(after_cut)
    )
