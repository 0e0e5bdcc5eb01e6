import itertools
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from lucc_perception.ros.nodes.mailbox import Mailbox


def serve(mailbox, *tests):
    taken, behind = mailbox.take(*tests)
    mailbox.give_back(camera for camera, _ in taken)
    return taken, behind


def test_the_newest_frame_wins_and_no_camera_starves():
    mailbox = Mailbox()
    assert [mailbox.put(*item) for item in [("a", 1), ("b", 1), ("a", 2)]] == [False, False, True]
    assert serve(mailbox) == ([("a", 2)], True)
    mailbox.put("a", 3)
    assert [serve(mailbox) for _ in "ba"] == [([("b", 1)], False), ([("a", 3)], False)]
    mailbox.close()
    assert mailbox.take()[0] == []


@pytest.mark.parametrize(("streams", "turns"), [(1, "aC bC dC"), (2, "abC daC baC daC")])
def test_a_node_that_is_behind_serves_the_cheap_frames_and_the_costly_ones_in_turn(streams, turns):
    mailbox = Mailbox(16, streams)
    for turn in turns.split():
        for camera in "abCdabCd":
            mailbox.put(camera, 0)
        taken, _ = serve(mailbox, lambda camera, _: camera.isupper())
        assert {camera for camera, _ in taken} == set(turn)


def test_no_worker_gets_a_camera_that_another_has():
    mailbox = Mailbox(streams=2)
    mailbox.put("a", 1)
    mailbox.take()
    mailbox.put("a", 2)
    mailbox.put("b", 1)
    assert mailbox.take()[0] == [("b", 1)]
    with ThreadPoolExecutor(2) as pool:
        takers = [pool.submit(mailbox.take) for _ in range(2)]
        assert not wait(takers, 0.05).done
        mailbox.give_back("a")
        wait(takers, return_when="FIRST_COMPLETED")
        mailbox.close()
    assert sorted(one.result()[0] for one in takers) == [[], [("a", 2)]]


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
