"""What the nodes say of their health, and one camera's counts."""

import time
import traceback
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from lucc_perception.errors import LuccError
from lucc_perception.ros.environment import transport_advice

STALL_SECONDS = 2.0
_WINDOW = 100  # frames over which rates and latencies are taken
_RATE_SECONDS = 5.0  # and for a rate, only as many as are this recent
_LEAST_INFOS = 5  # CameraInfo messages without a frame that show the driver to be running


def reported_name(node: Node) -> str:
    """Return what a node's statuses call it."""
    return str(node.get_name() if node.get_namespace() == "/" else node.get_fully_qualified_name())


def status_of(
    errors: Sequence[str],
    warnings: Sequence[str],
    values: Mapping[str, object],
    otherwise: str = "running",
) -> DiagnosticStatus:
    """Return a status without a name, that lists every finding, the gravest first."""
    level = DiagnosticStatus.WARN if warnings else DiagnosticStatus.OK
    return DiagnosticStatus(
        level=DiagnosticStatus.ERROR if errors else level,
        message="; ".join([*errors, *warnings]) or otherwise,
        values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
    )


def stamped(node: Node, statuses: list[DiagnosticStatus]) -> DiagnosticArray:
    """Return the message for `/diagnostics`."""
    message = DiagnosticArray(status=statuses)
    message.header.stamp = node.get_clock().now().to_msg()
    return message


def log_failure(node: Node, error: BaseException) -> None:
    """Log an error, with its traceback unless it was written for the user."""
    expected = isinstance(error, LuccError | OSError)
    node.get_logger().error(str(error) if expected else "".join(traceback.format_exception(error)))


class CameraHealth:
    """The executor counts what arrives, and the worker what it has done with it."""

    def __init__(self) -> None:
        self._arrivals: deque[tuple[float, int]] = deque(maxlen=_WINDOW)
        self._latencies: deque[tuple[float, float]] = deque(maxlen=_WINDOW)
        self._received = self._dropped = self._broken = self._finished = self._lost = 0
        self._processed, self._pipeline_seconds = 0, 0.0
        self._infos_since_frame = self._passed_over = 0
        self._fault: tuple[float, str] = (-np.inf, "")
        self._lost_at = self._dropped_at = -np.inf
        self._stale: float | None = None
        self._found: tuple[Sequence[str], Sequence[str], Mapping[str, object]] = ((), (), {})

    def count_arrival(self, dropped_one: bool, stale_by: float | None, unread: int = 0) -> None:
        """Note a frame, whether it replaced one, its age if stale, and the unread before it."""
        self._arrivals.append((time.monotonic(), 1 + unread))
        self._received += 1 + unread
        self._dropped += dropped_one + unread
        if dropped_one or unread:
            self._dropped_at = time.monotonic()
        self._stale, self._infos_since_frame = stale_by, 0

    def count_passed_over(self) -> None:
        """Note a frame that had waited, and that the worker has dropped for a newer one."""
        self._passed_over += 1
        self._dropped_at = time.monotonic()

    def count_info(self) -> None:
        """Note a CameraInfo, which is small enough to arrive where frames do not."""
        self._infos_since_frame += 1

    def count_lost(self, frames: int) -> None:
        """Note frames that DDS knows were sent and never came."""
        self._lost += frames
        self._lost_at = time.monotonic()

    def count_result(
        self, pipeline_seconds: float, since_arrival: float, since_stamp: float
    ) -> None:
        """Note that a frame has been published."""
        self._processed += 1
        self._pipeline_seconds += pipeline_seconds
        self._latencies.append((since_arrival, since_stamp))

    def note_findings(
        self, errors: Sequence[str], warnings: Sequence[str], values: Mapping[str, object]
    ) -> None:
        """Keep what the latest frame showed."""
        self._found = errors, warnings, values

    def count_finished(self) -> None:
        """Note that a frame has left the worker, whatever became of it."""
        self._finished += 1

    def count_broken(self, reason: str) -> bool:
        """Note a frame that was skipped, and tell whether that is worth a log line."""
        self._broken += 1
        self._fault = (time.monotonic(), reason)
        return self._broken & (self._broken - 1) == 0  # the 1st, 2nd, 4th, 8th ...

    def _why_no_frames(self) -> str:
        if self._infos_since_frame >= _LEAST_INFOS:
            return f"its CameraInfo arrives, but {_lost_in_transport()}"
        return f"it has a publisher, which sends nothing or whose {_lost_in_transport()}"

    def _findings(self, problem: str | None, age: float) -> tuple[list[str], list[str]]:
        now, (broken_at, reason) = time.monotonic(), self._fault
        errors = [f"broken frames: {reason}"] * (now - broken_at < STALL_SECONDS)
        if age > STALL_SECONDS:
            why = problem or self._why_no_frames()
            if errors or self._arrivals:
                return errors or [f"stalled for {age:.0f} s: {why}"], []
            return [], [f"no frames yet: {why}"]
        warnings = list(self._found[1])
        if self._stale is not None:
            warnings.append(
                f"stale stamps: {abs(self._stale):.1f} s {'old' if self._stale > 0 else 'ahead'}; "
                "check the camera's clock and use_sim_time"
            )
        if now - self._lost_at < STALL_SECONDS:
            warnings.append(_lost_in_transport())
        if now - self._dropped_at < STALL_SECONDS:
            warnings.append("overrun: frames come faster than they are processed")
        return [*errors, *self._found[0]], warnings

    def status(
        self, problem: str | None, idle: bool, cautions: Sequence[str], backend: str
    ) -> DiagnosticStatus:
        """Report, the gravest first. `problem` is why no frames can come, if that is known."""
        now, arrivals = time.monotonic(), list(self._arrivals)
        age = now - arrivals[-1][0] if arrivals else np.inf
        errors, warnings = self._findings(problem, age)
        warnings += cautions
        running = age <= STALL_SECONDS
        recent = [one for one in arrivals if running and now - one[0] < _RATE_SECONDS]
        frames = sum(count for _, count in recent[1:])
        dropped = self._dropped + self._passed_over
        values = {
            "rate_hz": f"{frames / (recent[-1][0] - recent[0][0]) if frames else 0:.1f}",
            "received": self._received,
            "dropped": dropped,
            "lost": self._lost,
            "broken": self._broken,
            "waiting": self._received - dropped - self._finished,
            "processed": self._processed,
            "pipeline_s": f"{self._pipeline_seconds:.4f}",
            "frame_age_s": f"{age:.2f}",
            "backend": backend,
            **(self._found[2] if running else {}),
        }
        for name, seconds in zip(
            ("latency", "stamp_latency"), np.transpose(list(self._latencies)), strict=False
        ):
            values |= {
                f"{name}_p{p}_ms": f"{1000 * np.percentile(seconds, p):.1f}" for p in (50, 99)
            }
        return status_of(errors, warnings, values, "nobody listens" if idle else "running")


def _lost_in_transport() -> str:
    return f"frames are lost in transport ({transport_advice()})"
