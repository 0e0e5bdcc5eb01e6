import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lucc_perception.geometry.layout import Layout
from lucc_perception.geometry.resizing import size_of
from lucc_perception.geometry.turning import turn_boxes, turn_image

TILE = (504, 280)


@given(st.integers(300, 5000), st.integers(300, 700), st.integers(0, 3), st.floats(0.02, 0.98))
def test_a_spot_comes_back_through_any_turn_and_tiles(width, height, turns, place):
    layout, image = Layout((width, height), TILE, turns), np.zeros((height, width), np.uint8)
    x, y = round(place * (width - 60)), height // 2
    image[y : y + 60, x : x + 60] = 255
    tiles = layout.split(layout.fit.to_working(turn_image(image, turns)))
    assert tiles.shape[1:] == TILE[::-1]
    back = layout.to_source(layout.join(tiles[:, ::2, ::2]))
    assert size_of(back) == (width, height)
    assert back[y + 30, x + 30] > 100
    assert not back[:, x + 130 :].any()


@given(st.integers(0, 3), st.integers(0, 5), st.integers(0, 2))
def test_a_box_turns_with_its_picture(turns, left, top):
    image = np.zeros((5, 9), bool)
    image[top : top + 2, left : left + 3] = True
    x0, y0, x1, y1 = turn_boxes(np.array([left, top, left + 3, top + 2]), (9, 5), turns)
    assert turn_image(image, turns)[y0:y1, x0:x1].sum() == 6 == (x1 - x0) * (y1 - y0)


def test_only_wide_frames_are_tiled():
    sizes = [(1920, 1080), (2048, 1024), (480, 640), (400, 100), (1242, 375), (7680, 1080)]
    assert [Layout(size, TILE).tiles for size in sizes] == [1, 1, 1, 1, 2, 4]


@given(st.integers(-3, 4), st.sampled_from([("u1", 3), ("u1",), ("f4",), ("?",)]))
def test_any_picture_turns_as_in_numpy(turns, kind):
    image = np.random.default_rng(0).integers(0, 3, (5, 18, *kind[1:])).astype(kind[0])[:, ::2]
    turned = turn_image(image, turns)
    assert turned.dtype == image.dtype
    assert np.array_equal(turned, np.rot90(image, -turns))
