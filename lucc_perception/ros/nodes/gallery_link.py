"""The topics between `reid_node`s and a `gallery_node`, and a `reid_node`'s end of them."""

import array
import threading
from collections.abc import Sequence

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.exceptions import NameValidationException
from rclpy.executors import SingleThreadedExecutor
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import UInt8MultiArray

from lucc_perception.errors import LuccError
from lucc_perception.reid.sharing.client import GalleryClient
from lucc_perception.reid.sharing.report import Report
from lucc_perception.reid.sharing.wire import reply_channel
from lucc_perception.ros.nodes.diagnostics import reported_name, stamped, status_of
from lucc_perception.ros.nodes.settings import ReidNodeSettings

# A reply may be written before DDS has found its reader.
REPLY_QOS = QoSProfile(depth=4, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_POLL_SECONDS = 0.1


def link_topics(node: Node, prefix: str) -> tuple[str, str]:
    """Return the topic of requests, and what the topics of replies start with."""
    try:
        name = expand_topic_name(prefix.rstrip("/"), node.get_name(), node.get_namespace())
    except (NameValidationException, RuntimeError, ValueError) as error:
        raise LuccError(f"gallery_topics: {prefix!r} is not a valid topic name") from error
    return f"{name}/observations", f"{name}/replies/"


def bytes_message(data: bytes) -> UInt8MultiArray:
    """Wrap bytes."""
    message = UInt8MultiArray()
    message.data = array.array("B", data)
    return message


def gallery_diagnostics(node: Node, report: Report) -> DiagnosticArray:
    """Return the status `<node>: gallery`."""
    status = status_of(report.errors, report.warnings, report.values)
    status.name = f"{reported_name(node)}: gallery"
    return stamped(node, [status])


class GalleryLink(GalleryClient):
    """A client over DDS.

    It has a hidden node and a thread of its own: replies do not wait for the cameras' decoders,
    and still come while the node's executor is stopping it.
    """

    def __init__(self, node: Node, cameras: Sequence[str], settings: ReidNodeSettings) -> None:
        observations, replies = link_topics(node, settings.gallery_topics)
        self._hidden = rclpy.create_node(
            f"_{node.get_name()}_gallery_link",
            namespace=node.get_namespace(),
            context=node.context,
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )
        requests = self._hidden.create_publisher(UInt8MultiArray, observations, 2)
        super().__init__(
            node.get_fully_qualified_name(),
            cameras,
            lambda data: requests.publish(bytes_message(data)),
            round(settings.gallery_queue_mb * 2**20),
            settings.gallery_wait,
            lambda: node.get_clock().now().nanoseconds,
        )
        self._hidden.create_subscription(
            UInt8MultiArray,
            replies + reply_channel(cameras),
            lambda message: self.receive(message.data.tobytes()),
            REPLY_QOS,
        )
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(self._hidden)
        self._stopping, self._closing = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._spin, name="gallery link", daemon=True)
        self._thread.start()

    def _spin(self) -> None:
        while not self._stopping.is_set():
            self._executor.spin_once(timeout_sec=_POLL_SECONDS)
            self.poll()

    def close(self) -> None:
        """Send what is left, and withdraw the topics."""
        with self._closing:
            if not self._stopping.is_set():
                super().close()
                self._stopping.set()
                self._thread.join()
                self._executor.shutdown()
                self._hidden.destroy_node()
