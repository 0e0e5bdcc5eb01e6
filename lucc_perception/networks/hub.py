"""Downloading from Hugging Face, and telling it nothing else."""

import os

from huggingface_hub import constants

_LONGEST_WAIT_SECONDS = 86_400


def configure_hub() -> None:
    """Set the client up, without telemetry, also in a program that has imported it before us."""
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # Or transformers asks a service to convert a model that has no safetensors.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    # Behind a mirror this is often set to decades, on which the client's `epoll` overflows.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_SECONDS)
