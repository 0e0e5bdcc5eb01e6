import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lucc_perception.ros.nodes.mailbox import Mailbox


def test_the_newest_frame_wins_and_no_camera_starves():
    mailbox = Mailbox()
    assert [mailbox.put(*item) for item in [("a", 1), ("b", 1), ("a", 2)]] == [False, False, True]
    assert mailbox.take() == ([("a", 2)], True)
    mailbox.put("a", 3)
    assert [mailbox.take() for _ in "ba"] == [([("b", 1)], False), ([("a", 3)], False)]
    mailbox.close()
    assert mailbox.take()[0] == []


@pytest.mark.parametrize(("streams", "turns"), [(1, "aC bC dC"), (2, "abC daC baC daC")])
def test_a_node_that_is_behind_serves_the_cheap_frames_and_the_costly_ones_in_turn(streams, turns):
    mailbox = Mailbox(16, streams)
    for turn in turns.split():
        for camera in "abCdabCd":
            mailbox.put(camera, 0)
        taken, _ = mailbox.take(lambda camera, _: camera.isupper())
        assert {camera for camera, _ in taken} == set(turn)


def test_a_backlog_keeps_the_frames_that_follow_the_last_one_served_and_the_newest():
    mailbox = Mailbox(16, 2)
    assert [mailbox.put("a", n, backlog=2) for n in range(5)] == [False] * 3 + [True] * 2
    assert [mailbox.put("b", n, backlog=2) for n in range(2)] == [False] * 2
    assert mailbox.take_backlog() == [[("a", 0), ("b", 0)], [("a", 1)]]
    assert mailbox.take() == ([("a", 4), ("b", 1)], True)


@given(st.lists(st.sampled_from(["a", "b", "take", "backlog"])), st.integers(0, 3), st.booleans())
def test_every_frame_is_served_in_order_or_counted_as_dropped(steps, backlog, cheap):
    mailbox, served, waiting = Mailbox(16), [], 0
    for number, step in enumerate([*steps, *["take"] * 8]):
        if step in "ab":
            waiting += not mailbox.put(step, number, backlog)
        elif waiting:
            batches = (
                [mailbox.take(lambda *_: cheap)[0]] if step == "take" else mailbox.take_backlog()
            )
            served += itertools.chain(*batches)
            waiting -= sum(map(len, batches))
        assert 0 <= waiting <= 2 * (backlog + 1)
    assert not waiting
    for camera in "ab":
        numbers = [number for name, number in served if name == camera]
        sent = [number for number, step in enumerate(steps) if step == camera]
        assert numbers == sorted(set(numbers))
        assert numbers[-1:] == sent[-1:]


def test_a_camera_that_must_wait_is_not_read_until_its_turn_and_then_gives_its_newest_frame():
    def read_what_is_wanted():
        for camera in filter(mailbox.wants, "ab"):
            mailbox.put(camera, next(numbers))

    numbers, mailbox = itertools.count(), Mailbox(wake=read_what_is_wanted)
    for _ in range(5):
        read_what_is_wanted()
    assert next(numbers) == 4
    assert mailbox.take(is_outdated=lambda *_: True) == ([("a", 5)], True)
    assert mailbox.take() == ([("b", 3)], True)
