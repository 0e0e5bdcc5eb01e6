"""The anomaly pipeline's settings."""

from dataclasses import dataclass

from lucc_perception.frames.cameras import CameraSettings
from lucc_perception.settings import EngineSettings, setting

WINDOW = 28  # 2 x 2 of the transformer's patches: working sizes are multiples of this
# Working sizes, the fastest first.
PROFILES = {"fast": (504, 280), "balanced": (504, 280), "accurate": (1008, 504)}
LOOKS = {"fast": 1, "balanced": 2, "accurate": 2}  # the second is at the far road


@dataclass(frozen=True)
class AnomalySettings(CameraSettings, EngineSettings):
    """Shared by `lucc anomaly` and `anomaly_node`."""

    profile: str = setting(
        "auto",
        "Range against speed; auto is the best that gives every camera 30 frames a second, "
        "and accurate for photos.",
        choices=("auto", *PROFILES),
    )
    segmenter: str = setting(
        "", "An ONNX graph from an image to Cityscapes' 19 logits, in place of the shipped one."
    )
    segmenter_size: str = setting(
        "", "WIDTHxHEIGHT, for a segmenter that takes any size; empty for about the profile's."
    )
    segmenter_order: str = setting(
        "rgb", "The order of the colours that the segmenter takes.", choices=("rgb", "bgr")
    )
    segmenter_mean: tuple[str, ...] = setting(
        ("0.485", "0.456", "0.406"), "What the segmenter wants subtracted from colours in 0 to 1."
    )
    segmenter_std: tuple[str, ...] = setting(
        ("0.229", "0.224", "0.225"), "What it wants them divided by after that."
    )
    threshold: float = setting(
        0.0,
        "The score from which a pixel is in the mask; 0 takes the one fitted with the weights. "
        "Raising it gives fewer false alarms and loses faint obstacles.",
        limits=(0.0, 1.0),
        live=True,
    )
    ignore_masks: tuple[str, ...] = setting(
        (),
        "Pictures that are white where nothing counts, such as on the hood: "
        "CAMERA=FILE for one camera, FILE for all the others.",
    )
    confirm_frames: int = setting(
        3,
        "In how many frames a region must be seen before it is a detection or an obstacle. "
        "Each one more delays it by a frame, and a small, weak one by four.",
        limits=(1, 100),
        live=True,
    )
    raytrace_min_range: float = setting(
        6.0,
        "Metres that the costmap skips of each clearing ray, as set in Nav2. A ray that is still "
        "in the blind strip there is not published. Nearer marks are never cleared.",
        limits=(0.0, 100.0),
        live=True,
    )
    pitch_error: float = setting(
        1.0,
        "The standard error of the camera's pitch in degrees, for the obstacles' covariance.",
        limits=(0.0, 10.0),
        live=True,
    )
