"""Camera settings and ignore masks as people type and save them."""

import numpy as np
import pytest
from footage import street
from PIL import Image

from lucc_perception.errors import FrameError, LuccError
from lucc_perception.frames.cameras import Cameras, CameraSettings
from lucc_perception.frames.images import write_image
from lucc_perception.frames.mask_files import read_ignore_mask
from lucc_perception.settings import split_list

TWO = {"/front/image/compressed": "front", "/rear/image": "rear"}
LOWER_RIGHT = np.zeros((360, 640), bool)
LOWER_RIGHT[200:, 300:] = True


def on_nothing(colour):
    return Image.fromarray(LOWER_RIGHT[..., None] * np.array([*colour, 255], np.uint8))


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("one bit.png", Image.fromarray(LOWER_RIGHT)),
        ("ones.png", Image.fromarray(LOWER_RIGHT.astype(np.uint8))),
        ("deep.png", Image.fromarray(LOWER_RIGHT * np.uint16(65535))),
        ("lossy.jpg", Image.fromarray(LOWER_RIGHT).convert("RGB")),
        ("palette.png", on_nothing((255, 0, 0)).convert("RGB").convert("P")),
        ("opaque.png", Image.fromarray(LOWER_RIGHT).convert("RGBA")),
        ("layer.png", on_nothing((0, 0, 0))),
        ("half.png", Image.fromarray(LOWER_RIGHT[::2, ::2])),
    ],
)
def test_masks_as_editors_save_them(tmp_path, name, picture):
    picture.save(tmp_path / name)
    mask = (
        Cameras(CameraSettings(), None, split_list(f"[ 'a={tmp_path / name}' ]"))
        .named("a")
        .ignore_mask
    )
    assert np.array_equal(mask.at((640, 360)), LOWER_RIGHT)
    with pytest.raises(FrameError, match="another shape than the 640x480"):
        mask.at((640, 480))


@pytest.mark.parametrize(
    ("entries", "named"),
    [
        (["photo.png"], "not a mask"),
        (["white.png"], "one colour"),
        (["gone.png"], "gone.png"),
        (["rear=mask.png"], "no camera rear; there are: front"),
        (["mask.png", "mask.png"], "2 values for 1 cameras"),
        (["inverted.png"], "inverted"),
    ],
)
def test_bad_masks_are_named(tmp_path, monkeypatch, entries, named):
    monkeypatch.chdir(tmp_path)
    for name, image in {
        "photo": street(),
        "white": street() | 255,
        "mask": LOWER_RIGHT,
        "inverted": ~LOWER_RIGHT,
    }.items():
        write_image(tmp_path / f"{name}.png", image.astype(np.uint8))
    with pytest.raises(LuccError, match=named):
        Cameras(CameraSettings(), {"front": "front"}, entries)


def test_a_mask_of_sky_and_hood_is_not_inverted(tmp_path):
    rows = np.indices((100, 180))[0]
    write_image(tmp_path / "mask.png", ((rows < 45) | (rows >= 78)) * np.uint8(255))
    assert read_ignore_mask(tmp_path / "mask.png").at((180, 100)).mean() == pytest.approx(0.67)


@pytest.mark.parametrize(
    ("heights", "expected"),
    [
        ("1.5, 2", [1.5, 2]),
        ("1.5", [1.5, 1.5]),
        ("1.5, /rear/image = 2", [1.5, 2]),
        ("rear/image/compressed=2, front_image=1.5", [1.5, 2]),
    ],
)
def test_a_list_is_in_order_for_all_or_by_name(heights, expected):
    cameras = Cameras(CameraSettings(split_list(heights), ("3",), ("/rear/image=-90",)), TWO)
    assert [cameras.named(name).ground.height for name in ("front", "rear")] == expected
    assert [cameras.named(name).turns for name in ("front", "rear")] == [0, 3]


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"camera_heights": ("1",)}, "needs both"),
        ({"camera_heights": ("1", "4", "1", "4"), "camera_pitches": ("0",)}, "4 values for 2"),
        ({"camera_heights": ("nan",), "camera_pitches": ("0",)}, "metres above 0"),
        ({"camera_rotations": ("45",)}, "use 0, 90"),
    ],
)
def test_bad_settings_are_named(given, named):
    with pytest.raises(LuccError, match=named):
        Cameras(CameraSettings(**given), TWO)


def test_where_the_cameras_are_not_known_beforehand_a_list_in_order_is_not_advised():
    with pytest.raises(LuccError, match="2 values; give one for all, or write CAMERA=VALUE"):
        Cameras(CameraSettings(camera_rotations=("0", "90")))
