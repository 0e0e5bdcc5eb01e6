import time
from types import SimpleNamespace

import pytest

pytest.importorskip("rclpy")

from lucc_perception.ros.nodes import diagnostics, gate
from lucc_perception.ros.nodes.diagnostics import CameraHealth

pytestmark = pytest.mark.ros
STEP = 33_333_333


def test_a_gate_shuts_for_a_second_at_most_and_counts_what_it_kept_out(monkeypatch):
    clock = SimpleNamespace(now=time.monotonic())
    monkeypatch.setattr(gate, "time", SimpleNamespace(monotonic=lambda: clock.now))
    one, entity, health = gate.FrameGate(lambda: False), CameraHealth(), CameraHealth()
    one.add_entity(entity)
    for frame in (1, 2):  # until the rate is known
        assert one.can_execute(entity)
        health.count_arrival(False, None, one.count_unread(frame * STEP))
    assert not one.can_execute(entity)
    assert not one.holds_newer(clock.now - 0.02)
    assert one.holds_newer(clock.now - 0.04)
    clock.now += 1.01
    assert one.can_execute(entity)
    health.count_arrival(True, None, one.count_unread(32 * STEP))
    values = {x.key: x.value for x in health.status(None, False, (), "").values}
    assert (values["received"], values["dropped"], values["waiting"]) == ("32", "30", "2")


def test_the_rate_is_that_of_the_last_seconds_and_a_stalled_camera_shows_no_findings(monkeypatch):
    clock, health = SimpleNamespace(now=0.0), CameraHealth()
    monkeypatch.setattr(diagnostics, "time", SimpleNamespace(monotonic=lambda: clock.now))
    health.note_findings((), (), {"vehicles": 6})

    def values_after(pause, reads):
        clock.now += pause
        for _ in range(reads):
            clock.now += 0.5
            health.count_arrival(False, None, unread=14)
        values = {x.key: x.value for x in health.status(None, False, (), "").values}
        return values["rate_hz"], values.get("vehicles")

    seen = [values_after(0, 20), values_after(3, 0), values_after(10, 4)]
    assert seen == [("30.0", "6"), ("0.0", None), ("30.0", "6")]
