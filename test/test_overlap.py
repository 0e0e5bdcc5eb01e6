import threading

import pytest

from lucc_perception.overlap import WriteBehind, held_back, read_ahead


def test_an_item_is_held_back_until_later_ones_are_made():
    made = []
    items = held_back((made.append(number) or number for number in range(4)), 2)
    assert [(number, len(made)) for number in items] == [(0, 3), (1, 4), (2, 4), (3, 4)]


def test_one_item_is_read_ahead_and_an_error_comes_in_its_turn():
    made_second = threading.Event()

    def items():
        yield None
        made_second.set()
        yield 2
        raise OSError("cut off")

    reader = read_ahead(items())
    assert next(reader) is None
    assert made_second.wait(60)
    assert next(reader) == 2
    with pytest.raises(OSError, match="cut off"):
        next(reader)


def test_tasks_run_in_order_beside_the_caller():
    go, done = threading.Event(), []
    with WriteBehind() as writer:
        writer.start(lambda: done.append(go.wait(60)))
        go.set()
        writer.start(done.append, "last")
    assert done == [True, "last"]


@pytest.mark.parametrize("more", [0, 1])
def test_a_failed_task_ends_the_block_and_nothing_runs_after_it(more):
    done = []

    def write():
        with WriteBehind() as writer:
            writer.start(int, "no number")
            for number in range(more):
                writer.start(done.append, number)

    with pytest.raises(ValueError, match="no number"):
        write()
    assert not done
