"""What a node does with its cameras' frames."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from std_msgs.msg import Header

from lucc_perception.engines.loading import LoadedModel
from lucc_perception.frames.cameras import Cameras
from lucc_perception.frames.frame import Frame
from lucc_perception.ros.nodes.settings import NodeSettings

SettingsT = TypeVar("SettingsT", bound=NodeSettings)


@dataclass(frozen=True)
class Arrival:
    """A decoded frame, whose `view` is its camera as it was at the frame's stamp."""

    frame: Frame
    header: Header
    wanted: Sequence[str]  # the outputs that somebody listens to
    companion: Any = None  # the message of another topic that has its stamp


@dataclass(frozen=True)
class Answer:
    """A frame's messages by output, built on another thread, and its diagnostics."""

    messages: Callable[[], Mapping[str, Any]]
    errors: Sequence[str] = ()
    warnings: Sequence[str] = ()
    values: Mapping[str, object] = field(default_factory=dict)
    no_geometry: str | None = None  # why the outputs in metres are missing
    if_stale: Callable[[], Mapping[str, Any]] | None = None  # in their place, if it is stale


class Job(ABC, Generic[SettingsT]):
    """Runs a pipeline on the rig's threads, in batches of up to `frames_at_once`."""

    outputs: ClassVar[Mapping[str, Any]]  # topic under each camera -> message type
    in_metres: ClassVar[Collection[str]]  # the outputs that need a calibration
    frames_at_once: ClassVar[int] = 1
    backlog: ClassVar[int] = 0  # how many frames may wait besides each camera's newest, if cheap
    needs_listeners: ClassVar[bool] = True  # if so, a frame that nobody wants is not decoded

    cameras: Cameras
    models: Sequence[LoadedModel]
    # For each camera, a topic and its types. A frame then waits for the message with its stamp.
    companions: Sequence[tuple[str, Collection[str]]] = ()

    @property
    def backend(self) -> str:
        """Say what runs the networks."""
        return self.models[0].identity

    def is_cheap(self, camera: str, stamp_ns: int) -> bool:
        """Tell whether a frame will take little time, and so is worth answering under load."""
        del camera, stamp_ns
        return False

    @abstractmethod
    def start(
        self, settings: SettingsT, arrivals: Sequence[Arrival], most_costly: int | None
    ) -> Callable[[], list[Answer]]:
        """Begin on at most one frame of each camera, and return what waits for the answers.

        That is called once, and perhaps on another thread while the next batch begins. Under load,
        only `most_costly` frames should get work that they can do without.
        """

    @abstractmethod
    def close(self) -> None:
        """Free the pipeline."""


def sight_errors(blind: str | None, frozen: bool) -> list[str]:
    """Name the state of a camera that shows nothing, or nothing new."""
    if blind:
        return [f"the camera is {blind}"]
    return ["the camera is frozen: its picture has not changed for 2 s"] * frozen
