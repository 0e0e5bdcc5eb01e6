"""The arguments and processes that the launch files share.

`ros2` runs this in the system's Python, which has none of the package's libraries. So the files of
this folder import only ROS, PyYAML and each other, and ask the installed `lucc` for the rest.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Any

from ament_index_python.packages import (
    PackageNotFoundError,
    get_package_prefix,
    get_package_share_path,
)
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch_ros.actions import Node
from lucc_parameters import LaunchError, ParameterFile
from lucc_supervisor import Supervisor, logger
from rclpy.exceptions import InvalidNamespaceException
from rclpy.validate_namespace import validate_namespace

PACKAGE = "lucc_perception"
RESPAWN_SECONDS = 2.0
# Set by a `ros2` that runs on wheels, this would hide the libraries of our own wheels.
OWN_LIBRARIES = {"_ROS_WHEELS_BOOTSTRAP_COMPLETE": ""}

# What `lucc parameters` says of each parameter of each job. All are launch arguments too.
Jobs = Mapping[str, Mapping[str, Mapping[str, Any]]]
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


def _typed(given: Mapping[str, str], name: str, default: Any) -> Any:
    """Read an argument as its parameter's type. A list stays text, which the node splits."""
    if isinstance(default, bool):
        return _switch(given, name)
    if not isinstance(default, int | float):
        return given[name]
    try:
        return type(default)(given[name])
    except ValueError as error:
        wanted = "a whole number" if isinstance(default, int) else "a number"
        raise LaunchError(f"{name} is {given[name]!r}; give {wanted}") from error


def _has_cameras(jobs: Jobs) -> bool:
    return any("cameras" in parameters for parameters in jobs.values())


def _describe(parameter: Mapping[str, Any]) -> str:
    choices = f" One of {', '.join(parameter['choices'])}." if parameter["choices"] else ""
    return f"{parameter['help']}{choices} The node's default: {json.dumps(parameter['default'])}"


def _arguments(jobs: Jobs) -> dict[str, tuple[str, str]]:
    """Return each argument's default and description. An empty one leaves the file's value."""
    overrides = {name: ("", _describe(x)) for one in jobs.values() for name, x in one.items()}
    return overrides | OTHERS | (WITH_CAMERAS if _has_cameras(jobs) else {})


def _name_misspellings(given: Mapping[str, str], known: Collection[str]) -> None:
    """Any other unknown argument may be a parent launch's own."""
    for name in given.keys() - set(known):
        for meant in get_close_matches(name, known, n=1, cutoff=0.85):
            logger.warning(f"there is no argument {name}; did you mean {meant}?")


def _name_unrecorded(cameras: Sequence[str], namespace: str, recorded: Collection[str]) -> None:
    """Only warn: another node may make such a camera from the replay."""
    for camera in cameras:
        if recorded and str(PurePosixPath(namespace, camera)) not in recorded:
            logger.warning(f"the replay has no camera {camera}, only {', '.join(recorded)}")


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
    command, environment = [_lucc(), *arguments], os.environ | OWN_LIBRARIES
    answer = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if answer.returncode:
        raise LaunchError(answer.stderr.strip())
    return answer.stdout


def _nameless_file(text: str) -> str:
    """Return the path of a file that is gone when this launch ends, however it ends."""
    descriptor, path = tempfile.mkstemp(prefix=PACKAGE)
    Path(path).unlink()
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
        package="rviz2", executable="rviz2", arguments=["-d", _nameless_file(config)], **options
    )


def _plan(supervisor: Supervisor, given: Mapping[str, str], jobs: Jobs) -> None:
    _name_misspellings(given, _arguments(jobs))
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
    for job, parameters in jobs.items():
        name = f"{namespace.rstrip('/')}/{job}_node"
        file = ParameterFile(Path(given["params"] or config / f"{job}.yaml").expanduser(), name)
        file.override({"cameras": ",".join(recorded)} if recorded else {})
        file.override(
            {x: _typed(given, x, parameters[x]["default"]) for x in parameters if given[x]}
        )
        cameras[job] = file.cameras() if "cameras" in parameters else []
        _name_unrecorded(cameras[job], namespace, recorded)
        if cameras[job] and not file.items("camera_heights") and not file.items("camera_pitches"):
            file.override(_poses(cameras[job], recorded))
        file.override(clock)
        supervisor.nodes[name] = Node(
            package=PACKAGE,
            executable=f"{job}_node",
            parameters=[_nameless_file(text)] if (text := file.text()) else None,
            additional_env=OWN_LIBRARIES,
            respawn=respawn,
            respawn_delay=RESPAWN_SECONDS,
            **common,
        )
    supervisor.respawn = respawn
    if bag:
        supervisor.replay_environment = OWN_LIBRARIES
        supervisor.replay = [_lucc(), "play", str(bag), *["--lock-step"] * lock_step]
    if rviz:
        grounds = (pose["frame"] for pose in recorded.values() if pose)
        frame = given["fixed_frame"] or next(grounds, "base_link")
        flags = ["-p", "use_sim_time:=true"] if clock else None
        supervisor.viewer = _rviz(cameras, frame, ros_arguments=flags, **common)


def _start(context: LaunchContext, jobs: Jobs) -> list[Any]:
    supervisor = Supervisor()
    try:
        _plan(supervisor, context.launch_configurations, jobs)
    except (LaunchError, OSError) as error:  # raised, it would shut a parent launch down
        return supervisor.refuse(str(error))
    return supervisor.start()


def launch_description(*names: str) -> LaunchDescription:
    """Describe the nodes of `anomaly`, `reid` or `gallery`, with optional RViz and replay."""
    try:
        described = json.loads(_ask_lucc("parameters"))
    except (LaunchError, OSError) as error:
        return LaunchDescription(Supervisor().refuse(f"{_lucc()} does not run: {error}"))
    jobs = {name: described[name] for name in names}
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in _arguments(jobs).items()
    ]
    # Outside a group, our empty `autostart` would replace a later include's default, as Nav2's.
    return LaunchDescription(
        [GroupAction([*declared, OpaqueFunction(function=_start, args=[jobs])])]
    )
