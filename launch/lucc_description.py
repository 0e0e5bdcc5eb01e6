"""The arguments and processes that the launch files share.

`ros2` runs this in the system's Python, which has none of the package's libraries. So the files of
this folder import only ROS, PyYAML and each other, and ask the installed `lucc` for the rest.
"""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ament_index_python.packages import (
    PackageNotFoundError,
    get_package_prefix,
    get_package_share_path,
)
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from lucc_parameters import LaunchError, ParameterFile
from lucc_supervisor import Supervisor, logger
from rclpy.exceptions import InvalidNamespaceException
from rclpy.validate_namespace import validate_namespace

PACKAGE = "lucc_perception"
RESPAWN_SECONDS = 2.0

# Arguments that override the parameter file, and the jobs that have them.
PARAMETERS = {
    "cameras": ("anomaly reid", "Image topics, separated by commas; by default those of `bag`"),
    "backend": ("anomaly reid gallery", "auto, tensorrt, openvino or torch"),
    "weights": ("anomaly reid gallery", "A folder written by `lucc train`, `learn` or `export`"),
    "camera_heights": ("anomaly reid", "Metres above the ground, one for each camera"),
    "camera_pitches": ("anomaly reid", "Degrees below the horizon, one for each camera"),
    "camera_rotations": ("anomaly reid", "Degrees clockwise that turn each picture upright"),
    "profile": ("anomaly", "auto, fast, balanced or accurate"),
    "segmenter": ("anomaly", "An ONNX graph from an image to Cityscapes' 19 logits"),
    "ignore_masks": ("anomaly", "CAMERA=FILE or FILE, separated by commas"),
    "gallery": ("reid gallery", "An SQLite file that keeps identities and crops"),
    "retention_days": ("reid gallery", "Days after which sightings and their crops are erased"),
    "site": (
        "reid gallery",
        "A YAML file with the cameras' poses and the travel times between them",
    ),
    "detections": ("reid", "Detection2DArray topics, one for each camera"),
    "shared_gallery": ("reid", "true takes identities from a gallery_node"),
    "gallery_topics": ("reid gallery", "What the topics of a shared gallery start with"),
    "answer_queries": ("reid gallery", "true answers photos on reid/query, for anyone who asks"),
}
OTHERS = {
    "params": ("", "A parameter file in place of the shipped ones"),
    "namespace": ("", "The nodes' namespace"),
    "respawn": ("false", "Start a node again when it exits"),
    "use_sim_time": ("false", "Follow /clock; implied by `bag`"),
}
WITH_CAMERAS = {
    "bag": ("", "A bag, video or image folder to replay, with simulated time"),
    "lock_step": ("false", "Replay no frame before the nodes have answered the last"),
    "rviz": ("false", "Start RViz with a display for each camera"),
    "fixed_frame": ("", "RViz's fixed frame; base_link, or the ground under a calibrated video"),
}


def _switch(given: Mapping[str, str], name: str) -> bool:
    if given[name].lower() not in ("true", "false", "1", "0"):
        raise LaunchError(f"{name} is {given[name]!r}; use true or false")
    return given[name].lower() in ("true", "1")


def _number(given: Mapping[str, str], name: str) -> float:
    try:
        return float(given[name])
    except ValueError as error:
        raise LaunchError(f"{name} is {given[name]!r}; give a number") from error


def _overrides(given: Mapping[str, str], job: str) -> dict[str, Any]:
    readers = {"shared_gallery": _switch, "answer_queries": _switch, "retention_days": _number}
    return {
        name: readers[name](given, name) if name in readers else given[name]
        for name, (owners, _) in PARAMETERS.items()
        if job in owners.split() and given[name]
    }


def _has_cameras(jobs: Sequence[str]) -> bool:
    return bool(set(jobs) & set(PARAMETERS["cameras"][0].split()))


def _namespace(given: Mapping[str, str]) -> str:
    pushed, own = given.get("ros_namespace", "").rstrip("/"), given["namespace"].rstrip("/")
    if own.startswith("/"):
        namespace = own
    # A parent that pushes its own argument `namespace` hands that argument down as well.
    elif not own or f"/{pushed}".endswith(f"/{own}"):
        namespace = f"/{pushed.lstrip('/')}"
    else:
        namespace = "/" + f"{pushed}/{own}".lstrip("/")
    try:
        validate_namespace(namespace)
    except InvalidNamespaceException as error:
        raise LaunchError(f"namespace: {error}") from error
    return namespace


def _lucc() -> str:
    return str(Path(get_package_prefix(PACKAGE), "bin", "lucc"))


def _ask_lucc(*arguments: str) -> str:
    answer = subprocess.run([_lucc(), *arguments], capture_output=True, text=True, check=False)
    if answer.returncode:
        raise LaunchError(answer.stderr.strip())
    return answer.stdout


def _in_memory(text: str) -> str:
    """Return the path of a file that is gone when this launch ends, however it ends."""
    descriptor = os.memfd_create(PACKAGE)
    os.write(descriptor, text.encode())
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def _poses(cameras: Sequence[str], recorded: Mapping[str, Any]) -> dict[str, str]:
    """Return the parameters that place the cameras, if the replay knows where each one is."""
    poses = [recorded.get(camera) or {} for camera in cameras]
    if not all(poses):
        return {}
    return {
        f"camera_{plural}": ",".join(str(pose[part]) for pose in poses)
        for part, plural in (("height", "heights"), ("pitch", "pitches"))
    }


def _rviz(cameras: Mapping[str, Sequence[str]], fixed_frame: str, **options: Any) -> Node | None:
    try:
        get_package_prefix("rviz2")
        topics = (word for job, names in cameras.items() for word in (f"--{job}", *names))
        config = _ask_lucc("rviz", *topics, f"--fixed-frame={fixed_frame}")
    except (PackageNotFoundError, LaunchError) as error:
        missing = isinstance(error, PackageNotFoundError)
        logger.warning(f"going on without RViz: {'rviz2 is not installed' if missing else error}")
        return None
    return Node(
        package="rviz2", executable="rviz2", arguments=["-d", _in_memory(config)], **options
    )


def _plan(supervisor: Supervisor, given: Mapping[str, str], jobs: Sequence[str]) -> None:
    if not _has_cameras(jobs):  # a parent launch may have such arguments for other nodes
        given = {**given, **{name: default for name, (default, _) in WITH_CAMERAS.items()}}
    respawn, lock_step, sim_time, rviz = (
        _switch(given, name) for name in ("respawn", "lock_step", "use_sim_time", "rviz")
    )
    namespace, config = _namespace(given), get_package_share_path(PACKAGE) / "config"
    bag = Path(given["bag"]).expanduser().absolute() if given["bag"] else None
    recorded = json.loads(_ask_lucc("play", str(bag), "--list")) if bag else {}
    clock = {"use_sim_time": True} if bag or sim_time else {}
    common = {"namespace": namespace, "output": "screen"}
    cameras = {}
    for job in jobs:
        name = f"{namespace.rstrip('/')}/{job}_node"
        file = ParameterFile(Path(given["params"] or config / f"{job}.yaml").expanduser(), name)
        file.override({"cameras": ",".join(recorded)} if recorded else {})
        file.override(_overrides(given, job))
        cameras[job] = file.cameras() if _has_cameras([job]) else []
        if cameras[job] and not file.items("camera_heights") and not file.items("camera_pitches"):
            file.override(_poses(cameras[job], recorded))
        file.override(clock)
        supervisor.nodes[name] = Node(
            package=PACKAGE,
            executable=f"{job}_node",
            parameters=[_in_memory(text)] if (text := file.text()) else None,
            respawn=respawn,
            respawn_delay=RESPAWN_SECONDS,
            **common,
        )
    supervisor.respawn = respawn
    if bag:
        supervisor.replay = [_lucc(), "play", str(bag), *["--lock-step"] * lock_step]
    if rviz:
        grounds = (pose["frame"] for pose in recorded.values() if pose)
        frame = given["fixed_frame"] or next(grounds, "base_link")
        flags = ["-p", "use_sim_time:=true"] if clock else None
        supervisor.viewer = _rviz(cameras, frame, ros_arguments=flags, **common)


def _start(context: LaunchContext, jobs: Sequence[str]) -> list[Any]:
    # Set by a `ros2` that runs on wheels, it would hide the libraries of our own wheels.
    os.environ.pop("_ROS_WHEELS_BOOTSTRAP_COMPLETE", None)
    supervisor = Supervisor()
    try:
        _plan(supervisor, context.launch_configurations, jobs)
    except (LaunchError, OSError) as error:  # raised, it would shut a parent launch down
        return supervisor.refuse(str(error))
    return supervisor.start()


def launch_description(*jobs: str) -> LaunchDescription:
    """Describe the nodes of `anomaly`, `reid` or `gallery`, with optional RViz and replay."""
    arguments = {
        name: ("", text)
        for name, (owners, text) in PARAMETERS.items()
        if set(jobs) & set(owners.split())
    }
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in (
            arguments | OTHERS | (WITH_CAMERAS if _has_cameras(jobs) else {})
        ).items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_start, args=[jobs])])
