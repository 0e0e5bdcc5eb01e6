"""Downloading from Hugging Face, and telling it nothing else."""

import os

from huggingface_hub import constants


def silence_hub() -> None:
    """Turn off the client's telemetry, also in a program that has imported it before us."""
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # Or transformers asks a service to convert a model that has no safetensors.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
