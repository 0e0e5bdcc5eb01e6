"""`lucc parameters`, from which the launch files take their arguments."""

import argparse
import json
from dataclasses import fields

from lucc_perception.cli.options import Commands
from lucc_perception.ros.nodes.settings import NODE_SETTINGS


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("parameters", help="print each node's parameters as JSON")
    parser.set_defaults(run=_run)


def _run(_: argparse.Namespace) -> None:
    described = {
        job: {one.name: {"default": one.default, **one.metadata} for one in fields(settings)}
        for job, settings in NODE_SETTINGS.items()
    }
    print(json.dumps(described, indent=1))
