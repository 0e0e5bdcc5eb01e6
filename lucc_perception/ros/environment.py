"""The DDS and allocator settings that large frames need. This file needs no ROS."""

import ctypes
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from filecmp import cmp
from importlib.metadata import distributions
from pathlib import Path
from tempfile import NamedTemporaryFile

from lucc_perception.errors import LuccError

PACKAGE = "lucc_perception"
# That of Fast DDS 2, and that of Fast DDS 3, which ROS has from Kilted.
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
SHARED_MEMORY = Path("/dev/shm")
RECEIVE_BUFFER_LIMIT = Path("/proc/sys/net/core/rmem_max")

_MIB = 2**20
_OWN_TRANSPORTS = (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS", "ROS_STATIC_PEERS")
_OWN_PROFILE_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
_KILTED_RCLPY = 9
_FAULTY_RMW = re.compile(r"<version>(9\.4\.[678])</version>")  # Lyrical's first rmw_fastrtps
_SEGMENT_SIZE = re.compile(r"(?<=<segment_size>)\d+")
# Below this much free shared memory, large segments are left to the camera drivers.
_AMPLE_SHARED_MEMORY = 256 * _MIB
_ROOM_FOR_A_DRIVER = 44 * _MIB  # its segment, and those of two nodes that start later
# Our own topics are reliable, so a frame that overflows this is sent again, not lost.
_SMALL_SEGMENT = 4 * _MIB
_LEAST_RECEIVE_BUFFER = 10 * _MIB  # a 1080p frame arrives in one burst
# glibc's variable -> its mallopt parameter and our value. Without them every frame is mapped anew,
# and each thread keeps the memory of the frames that it has freed.
_ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": (-3, 32 * _MIB),
    "MALLOC_TRIM_THRESHOLD_": (-1, 256 * _MIB),
    "MALLOC_ARENA_MAX": (-8, 2),
}


def config_folder() -> Path:
    """Return the shipped `config/`, of a clone or of an installation by pip or colcon."""
    for parent in Path(__file__).resolve().parents:
        for folder in (parent / "config", parent / "share" / PACKAGE / "config"):
            if (folder / "fastdds_loopback.xml").is_file():
                return folder
    raise LuccError(f"share/{PACKAGE}/config is missing; install the package again")


def middleware(environment: Mapping[str, str]) -> str:
    """Return `fastrtps`, `cyclonedds`, `zenoh` or the like."""
    name = environment.get("RMW_IMPLEMENTATION") or "fastrtps"
    return name.removeprefix("rmw_").partition("_")[0]


def profile_variable(environment: Mapping[str, str]) -> str:
    """Name the variable from which this ROS's Fast DDS takes its profile without a warning."""
    if distribution := environment.get("ROS_DISTRO"):
        return PROFILE_VARIABLES[distribution >= "kilted"]  # their names go by the alphabet
    wheels = [int(one.version.split(".")[0]) for one in distributions(name="ros-rclpy")]
    return PROFILE_VARIABLES[all(major >= _KILTED_RCLPY for major in wheels)]


def dds_environment(environment: Mapping[str, str], config: Path) -> dict[str, str]:
    """Return what to add to an environment. What the user has chosen stays as it is."""
    if middleware(environment) == "cyclonedds":
        chosen = environment.get("CYCLONEDDS_URI")
        return {} if chosen else {"CYCLONEDDS_URI": f"file://{config / 'cyclonedds.xml'}"}
    if (
        middleware(environment) != "fastrtps"
        or any(environment.get(name) for name in _OWN_TRANSPORTS)
        or any(Path(name).exists() for name in _OWN_PROFILE_FILES)
    ):
        return {}
    # A profile's own UDP transport would undo a user's wish to stay on this machine.
    confined = environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") in ("LOCALHOST", "OFF")
    local = confined or environment.get("ROS_LOCALHOST_ONLY") == "1"
    profile = config / ("fastdds_loopback.xml" if local else "fastdds.xml")
    return {profile_variable(environment): str(profile)}


def loopback_environment(
    environment: Mapping[str, str], config: Path, domain: int
) -> dict[str, str]:
    """Return an environment whose nodes reach neither another machine nor the user's own nodes."""
    dropped = (*_OWN_TRANSPORTS, "ROS_DISCOVERY_SERVER")
    kept = {name: value for name, value in environment.items() if name not in dropped}
    kept |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": str(domain)}
    kept |= {"RMW_IMPLEMENTATION": "rmw_fastrtps_cpp"}
    if environment.get("ROS_DISTRO") == "humble":
        kept["ROS_LOCALHOST_ONLY"] = "1"
    return kept | {profile_variable(environment): str(config / "fastdds_loopback.xml")}


def _shared_memory() -> tuple[int, int]:
    """Return the size of /dev/shm and what is free of it, in bytes."""
    if not SHARED_MEMORY.is_dir():
        return 0, 0
    usage = shutil.disk_usage(SHARED_MEMORY)
    return usage.total, usage.free


@contextmanager
def tuned_for_large_frames(plays_cameras: bool = False) -> Iterator[None]:
    """Set this process's allocator, and the DDS settings of a first node that is made inside.

    A process that `plays_cameras` stands for the driver, and takes a large segment if one fits.
    """
    for variable, (parameter, value) in _ALLOCATOR.items():
        if variable not in os.environ:
            ctypes.CDLL(None).mallopt(parameter, value)
    config = config_folder()
    os.environ.update(dds_environment(os.environ, config))
    scarce = _shared_memory()[1] < (_ROOM_FOR_A_DRIVER if plays_cameras else _AMPLE_SHARED_MEMORY)
    with ExitStack() as undo:
        for variable in PROFILE_VARIABLES if scarce else ():
            profile = Path(os.environ.get(variable, ""))
            # One of ours, also if it is the clone's copy and not the installed one.
            if profile.is_file() and any(
                cmp(profile, x, shallow=False) for x in config.glob("*.xml")
            ):
                small = undo.enter_context(NamedTemporaryFile("w", prefix="lucc_", buffering=1))
                small.write(_SEGMENT_SIZE.sub(str(_SMALL_SEGMENT), profile.read_text()))
                undo.callback(os.environ.update, {variable: str(profile)})
                os.environ[variable] = small.name
        yield


def _cyclone_problem() -> str | None:
    if not RECEIVE_BUFFER_LIMIT.exists():  # older kernels hide it from containers
        return None
    limit = int(RECEIVE_BUFFER_LIMIT.read_text())
    if limit >= _LEAST_RECEIVE_BUFFER:
        return None
    return (
        f"net.core.rmem_max is {limit}, too small for large frames over Cyclone DDS; "
        "run `sysctl -w net.core.rmem_max=67108864` on the host"
    )


def _fast_dds_problem() -> str | None:
    prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(":")
    manifests = (Path(prefix, "share/rmw_fastrtps_cpp/package.xml") for prefix in prefixes)
    manifest = next(filter(Path.is_file, manifests), None)
    if manifest and (faulty := _FAULTY_RMW.search(manifest.read_text())):
        return f"rmw_fastrtps {faulty[1]} can leave frames unread; upgrade it to 9.4.9 or later"
    size, free = _shared_memory()
    if free >= _AMPLE_SHARED_MEMORY:
        return None
    return (
        f"{SHARED_MEMORY} has only {free // _MIB} of {size // _MIB} MB free, where each camera "
        "driver needs room for the segment of config/fastdds.xml; "
        "start Docker with --ipc=host or --shm-size=1g"
    )


def transport_problem() -> str | None:
    """Name what on this machine can lose large frames, and its fix. It does not say any were."""
    check = {"fastrtps": _fast_dds_problem, "cyclonedds": _cyclone_problem}.get(
        middleware(os.environ)
    )
    return check() if check else None


def transport_advice() -> str:
    """Say what to try where frames are lost."""
    if middleware(os.environ) == "fastrtps":
        return transport_problem() or "give the driver config/fastdds.xml"
    return transport_problem() or "make the driver publish reliably"
