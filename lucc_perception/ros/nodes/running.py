"""Running a node as a process: logging, autostart, signals and the exit status."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn, TypeVar

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from tqdm import tqdm

from lucc_perception.errors import LuccError
from lucc_perception.ros.environment import tuned_for_large_frames
from lucc_perception.ros.nodes.camera_node import CameraNode

_SAVE_SECONDS, _RELEASE_SECONDS = 8.0, 1.2  # Docker and `ros2 launch` kill after 10 s
NodeT = TypeVar("NodeT", bound=Node)


class _ToRosLog(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties each call site to one severity.
        if record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    # Under `ros2 launch`, Ctrl-C arrives twice: from the terminal and from the launcher.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _autostart(node: CameraNode[Any]) -> None:
    if node.parameters.current.autostart:
        for transition in (node.trigger_configure, node.trigger_activate):
            if transition() != TransitionCallbackReturn.SUCCESS:
                raise SystemExit(1)  # the node has logged why


def _within(seconds: float, action: Callable[[], object]) -> None:
    thread = threading.Thread(target=action, daemon=True)
    thread.start()
    thread.join(seconds)


def _leave(node: Any, save: Callable[[Any], None]) -> None:
    _within(_SAVE_SECONDS, lambda: save(node))
    if isinstance(node, CameraNode):
        _within(_RELEASE_SECONDS, node.release)
    # Also under a worker that is still busy: this tells the other nodes at once that this one has
    # gone, and frees its memory in /dev/shm.
    node.destroy_node()
    if isinstance(node, CameraNode):
        node._state_machine.destroy_when_not_in_use()  # it would keep the DDS participant alive


def run_node(
    make_node: Callable[[], NodeT],
    start: Callable[[NodeT], None] = _autostart,
    save: Callable[[NodeT], None] = lambda _: None,
) -> NoReturn:
    """Spin until a signal comes, then end the process.

    `save` closes the node's files, and is waited for. A camera rig gets only a moment to stop.
    """
    node, status = None, 0
    # A download's progress bar would make a named semaphore, which `os._exit` leaves behind.
    tqdm.set_lock(threading.RLock())
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _interrupt)
        with tuned_for_large_frames():
            rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
            node = make_node()
        logger = logging.getLogger("lucc_perception")
        logger.setLevel(logging.INFO)
        logger.addHandler(_ToRosLog(node))
        start(node)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        executor.spin()
    except KeyboardInterrupt:
        pass
    except SystemExit:
        status = 1
    except (LuccError, OSError, RuntimeError) as error:  # rcl raises the last for bad arguments
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        status = 1
    try:
        if node is not None:
            _leave(node, save)
        gc.collect()  # a half-made node would leave its memory in /dev/shm at every respawn
        rclpy.try_shutdown()
    finally:
        # A normal exit would wait for the worker, which may be minutes into an engine build.
        sys.stderr.flush()
        os._exit(status)
