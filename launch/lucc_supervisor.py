"""When the processes of one launch start and stop.

Nothing here shuts the launch down, since it may be a robot's. A launch that has no other processes
ends by itself once these have.
"""

from typing import Any

from launch import LaunchContext
from launch.actions import EmitEvent, ExecuteProcess, RegisterEventHandler
from launch.event_handlers import OnProcessExit, OnProcessStart, OnShutdown
from launch.events.process import ShutdownProcess
from launch.logging import get_logger

logger = get_logger("lucc_perception")


class Supervisor:
    """Starts a replay once the nodes run, and stops what has nothing left to do.

    Attributes:
        nodes: The nodes' processes, by their names with namespace.
        respawn: Whether they start again by themselves.
        replay: The command of the player, if there is one.
        replay_environment: What to add to its environment.
        viewer: RViz's process, if there is one.

    """

    def __init__(self) -> None:
        self.nodes: dict[str, ExecuteProcess] = {}
        self.respawn = False
        self.replay: list[str] = []
        self.replay_environment: dict[str, str] = {}
        self.viewer: ExecuteProcess | None = None
        self._player: ExecuteProcess | None = None
        self._pids: dict[ExecuteProcess, int] = {}
        self._ended: set[ExecuteProcess] = set()
        self._failures: list[str] = []
        self._stopping = False

    def refuse(self, reason: str) -> list[Any]:
        """Return the actions of a launch that cannot start."""
        logger.error(reason)
        self._failures.append("starting the nodes")
        return [RegisterEventHandler(OnShutdown(on_shutdown=self._set_exit_status))]

    def start(self) -> list[Any]:
        """Return the actions that start everything."""
        handlers = (
            OnProcessStart(target_action=self._owns, on_start=self._started),
            OnProcessExit(target_action=self._owns, on_exit=self._exited),
            OnShutdown(on_shutdown=self._set_exit_status),
        )
        return [*map(RegisterEventHandler, handlers), *self._processes()]

    def _processes(self) -> list[ExecuteProcess]:
        return [x for x in (*self.nodes.values(), self.viewer, self._player) if x is not None]

    def _owns(self, action: Any) -> bool:
        return action in self._processes()

    def _started(self, event: Any, _: LaunchContext) -> ExecuteProcess | None:
        self._pids[event.action] = event.pid
        if not self.replay or self._player or not set(self.nodes.values()) <= self._pids.keys():
            return None
        # With its process id, the player stops waiting for a node that has failed for good.
        waits = [
            f"--wait-for={name}" + ("" if self.respawn else f"@{self._pids[node]}")
            for name, node in self.nodes.items()
        ]
        self._player = ExecuteProcess(
            cmd=[*self.replay, *waits],
            name="play",
            output="screen",
            additional_env=self.replay_environment,
        )
        return self._player

    def _exited(self, event: Any, context: LaunchContext) -> EmitEvent | None:
        is_node = event.action in self.nodes.values()
        if self._stopping or context.is_shutdown or (is_node and self.respawn):
            return None
        self._ended.add(event.action)
        if event.returncode and event.action is not self.viewer:
            self._failures.append(event.process_name)
        watched = self.viewer is not None and self.viewer not in self._ended
        self._stopping = set(self.nodes.values()) <= self._ended or (
            self._player in self._ended and not watched
        )
        return (
            EmitEvent(event=ShutdownProcess(process_matcher=self._owns)) if self._stopping else None
        )

    def _set_exit_status(self, event: Any, context: LaunchContext) -> None:
        # launch returns 1 only after an exception, and one that is raised skips other handlers.
        if self._failures and event.reason == "idle":
            message = f"lucc_perception: {' and '.join(self._failures)} failed"
            context.asyncio_loop.call_exception_handler({"message": message})
