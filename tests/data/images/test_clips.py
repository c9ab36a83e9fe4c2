import cv2
import numpy as np
import pytest

from tests.support import rows_of, speckle, table_file, thoraxnet
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.clips import best_frames
from thoraxnet.data.images.reading import numbered_frames

STEADY = (range(11, 17), range(29, 35), range(47, 53))


def clip():
    """Three views that the probe rests on, each after a blurred one and a sweep."""
    frames = []
    for view in range(3):
        frames += [cv2.GaussianBlur(speckle(10 + view), (0, 0), 4)] * 5
        frames += [np.roll(speckle(view), 9 * step, axis=1) for step in range(5, 0, -1)]
        frames += [speckle(view)] * 8
    return frames


def write_video(path, frames):
    codec = cv2.VideoWriter.fourcc(*("MJPG" if path.suffix == ".avi" else "mp4v"))
    video = cv2.VideoWriter(str(path), codec, 25, frames[0].shape[::-1])
    for frame in frames:
        video.write(cv2.merge([frame] * 3))
    video.release()
    return path


@pytest.mark.parametrize("name", ["a.mp4", "á b.avi"])
def test_one_sharp_and_steady_frame_of_each_view(tmp_path, name):
    found = numbered_frames(write_video(tmp_path / name, clip()), 3, "best")
    for view, (number, frame) in enumerate(found.items()):
        assert number in range(STEADY[view].start, STEADY[view].stop + 1)
        assert np.abs(frame[..., 0].astype(int) - speckle(view)).mean() < 6
    assert len(found) == 3
    assert [*numbered_frames(tmp_path / name, 3, "even")] == [9, 27, 45]


def test_a_frozen_or_blank_clip_gives_one_frame():
    assert len(best_frames([speckle(0)] * 9, 3)) == len(best_frames([0 * speckle(0)] * 9, 3)) == 1


@pytest.mark.parametrize("content", [b"#EXTM3U\nother.ts", b"\0\0\0\x18ftypmp42"])
def test_a_file_that_is_no_video_is_named(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.mp4 cannot be read"):
        numbered_frames(tmp_path / "a.mp4", 3, "best")


def test_a_video_that_was_cut_off_is_refused(tmp_path):
    path = write_video(tmp_path / "a.avi", clip())
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="of its 54 frames"):
        numbered_frames(path, 3, "best")


def test_a_video_gets_one_score_and_its_frames_are_named(run, tmp_path):
    used = "|".join(map(str, numbered_frames(write_video(tmp_path / "a.avi", clip()), 3, "best")))
    table = table_file(
        tmp_path / "c.csv", patient=["p"], image=["a.avi"], mode=["gray"], synthetic=["true"]
    )
    thoraxnet("predict", "--ckpt_path", run, "--data.cohort", table, "--out", tmp_path / "out")
    (row,) = rows_of(tmp_path / "out/predictions.csv")
    assert row["frames_used"] == f"a.avi: {used}"
