"""The lifecycle node that runs a job on a camera rig."""

from collections.abc import Callable
from typing import Generic

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from lucc_perception.errors import first_line
from lucc_perception.ros.messages.common import vision_msgs
from lucc_perception.ros.nodes.calibration import Transforms
from lucc_perception.ros.nodes.diagnostics import log_failure, reported_name, stamped
from lucc_perception.ros.nodes.job import SettingsT
from lucc_perception.ros.nodes.parameters import Parameters
from lucc_perception.ros.nodes.rig import CameraRig, OpenJob

_POLL_SECONDS, _REPORT_SECONDS = 0.1, 1.0


class CameraNode(LifecycleNode, Generic[SettingsT]):
    """Has a rig while it is configured, and runs it while it is active."""

    def __init__(self, name: str, settings: type[SettingsT], open_job: OpenJob) -> None:
        super().__init__(name)
        self.parameters = Parameters(self, settings)
        self._open_job, self._transforms = open_job, Transforms(self)
        self._rig: CameraRig | None = None
        self._failure = ""
        if vision_msgs is None:
            self.get_logger().warning(
                "vision_msgs is not installed, so there are no detections or objects topics"
            )
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        # Simulated time stands still while a bag is paused, and supervision must not.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_POLL_SECONDS, self._supervise, clock=steady)
        self.create_timer(_REPORT_SECONDS, self._report, clock=steady)

    def on_configure(self, _: LifecycleState) -> TransitionCallbackReturn:
        """Load the engines, building them if need be, and advertise the outputs."""
        return self._attempt(self._configure)

    def on_activate(self, _: LifecycleState) -> TransitionCallbackReturn:
        """Start taking frames."""
        return self._attempt(self._activate)

    def on_deactivate(self, _: LifecycleState) -> TransitionCallbackReturn:
        """Stop taking frames."""
        return self._attempt(self._stop)

    def on_cleanup(self, _: LifecycleState) -> TransitionCallbackReturn:
        """Free all that was configured."""
        return self._attempt(self.release)

    on_shutdown = on_cleanup

    def _attempt(self, action: Callable[[], None]) -> TransitionCallbackReturn:
        try:
            action()
        except Exception as error:  # rclpy would swallow it without a word
            self._fail(error)
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _fail(self, error: BaseException) -> None:
        self._failure = first_line(error)
        log_failure(self, error)

    def _configure(self) -> None:
        self._rig = CameraRig(
            self, lambda: self.parameters.current, self._transforms, self._open_job
        )
        self.parameters.locked, self._failure = True, ""

    def _activate(self) -> None:
        assert self._rig is not None
        self._failure = ""
        self._rig.start()
        self.get_logger().info(f"active on {', '.join(one.topic for one in self._rig.cameras)}")

    def _stop(self) -> None:
        if self._rig and (error := self._rig.stop()):
            self._fail(error)

    def release(self) -> None:
        """Stop, and undo the configuration."""
        self._stop()
        rig, self._rig, self.parameters.locked = self._rig, None, False
        if rig:
            rig.close()

    def _supervise(self) -> None:
        if self._rig and self._rig.has_failed:
            self.trigger_deactivate()
        for camera in self._rig.cameras if self._rig else ():
            camera.refresh()

    def _report(self) -> None:
        name = reported_name(self)
        if self._rig and self._rig.running:
            statuses = [camera.status(name) for camera in self._rig.cameras]
        else:
            level = DiagnosticStatus.ERROR if self._failure else DiagnosticStatus.WARN
            text = f"not active: {self._failure}" if self._failure else "not active"
            statuses = [DiagnosticStatus(level=level, name=name, message=text)]
        self._diagnostics.publish(stamped(self, statuses))
