"""The anomaly pipeline's settings."""

from dataclasses import dataclass

from lucc_perception.settings import EngineSettings, setting

PROFILES = {"fast": (504, 280), "accurate": (1008, 504)}  # multiples of the 14 pixel patch


@dataclass(frozen=True)
class AnomalySettings(EngineSettings):
    """Shared by `lucc anomaly` and `anomaly_node`."""

    profile: str = setting(
        "auto",
        "The working size; auto is accurate where that gives every camera 30 frames a second.",
        choices=("auto", *PROFILES),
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
        "Pictures that are white where nothing counts, such as on the bonnet: "
        "CAMERA=FILE for one camera, FILE for all the others.",
    )
    confirm_frames: int = setting(
        3,
        "In how many frames a region must be seen before it is a detection or an obstacle. "
        "Each one more delays it by a frame, and a faint speck by four.",
        limits=(1, 100),
        live=True,
    )
