"""`lucc gallery`."""

import argparse
import json
import logging
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from lucc_perception.cli.options import Commands, add_settings, positive, read_settings
from lucc_perception.drawing.report import write_report
from lucc_perception.errors import LuccError
from lucc_perception.files import make_private_folder
from lucc_perception.frames.images import read_image
from lucc_perception.reid.embedder import Embedder
from lucc_perception.reid.gallery.file import back_up
from lucc_perception.reid.gallery.store import open_gallery, read_gallery
from lucc_perception.reid.search import describe_photo, search
from lucc_perception.reid.settings import MOST_SEARCHED, DetectorSettings, ReidSettings
from lucc_perception.reid.similarity_scale import SimilarityScale
from lucc_perception.reid.tracking.detection import VehicleDetector
from lucc_perception.reid.views import Similarity
from lucc_perception.reid.visits import write_visits

logger = logging.getLogger(__name__)


def add_command(commands: Commands) -> None:
    """Register the command and its actions."""
    parent = commands.add_parser("gallery", help="list, search, export, back up or forget vehicles")
    actions = parent.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, run: Any, text: str) -> argparse.ArgumentParser:
        parser = actions.add_parser(name, help=text)
        parser.add_argument("gallery", type=Path, metavar="GALLERY")
        parser.set_defaults(run=run)
        return parser

    listing = add("list", _list, "print each identity with its sightings, as JSON lines")
    lookup = add("search", _search, "where was this vehicle seen?")
    lookup.add_argument(
        "photo", type=Path, metavar="PHOTO", help="its largest vehicle is looked up"
    )
    lookup.add_argument("--crop", action="store_true", help="the photo is a crop; detect nothing")
    lookup.add_argument("--top", type=positive, default=5, help="how many identities to print")
    add_settings(lookup, DetectorSettings)
    export = add("export", _export, "write visits.csv, a report, crops and tracks to learn from")
    export.add_argument("--out", type=Path, required=True, metavar="DIR")
    backup = add("backup", _backup, "copy the gallery into one file, also while a node writes")
    backup.add_argument("--out", type=Path, required=True, metavar="FILE")
    forget = add("forget", _forget, "erase identities for good")
    forget.add_argument("--older-than", type=float, metavar="DAYS", help="all not seen for so long")
    for parser in (listing, export, forget):
        # With "*", argparse would refuse identities that follow an option.
        given = parser.add_argument("identities", nargs="+", type=positive, metavar="IDENTITY")
        given.required, given.default = False, []


def _list(options: argparse.Namespace) -> None:
    with read_gallery(options.gallery) as gallery:
        for entry in gallery.histories(options.identities):
            print(json.dumps(entry))


def _search(options: argparse.Namespace) -> None:
    settings, image = read_settings(options, DetectorSettings), read_image(options.photo)
    with read_gallery(options.gallery) as gallery, ExitStack() as stack:
        embedder = stack.enter_context(closing(Embedder(settings)))
        gallery.adopt_weights(embedder, in_memory=True)
        detector = None if options.crop else stack.enter_context(closing(VehicleDetector(settings)))
        appearance = describe_photo(image, embedder, detector)
        similarity = Similarity(embedder.cohort, SimilarityScale.load(settings.store))
        gallery.load_index(similarity, MOST_SEARCHED, exact=True)
        for found in search(gallery, appearance, ReidSettings.match_threshold, options.top):
            print(json.dumps(found))


def _backup(options: argparse.Namespace) -> None:
    back_up(options.gallery, options.out)
    logger.info("copied %s to %s", options.gallery, options.out)


def _write_private(path: Path, data: bytes) -> None:
    """The file's own mode goes with it into any folder."""
    path.touch(0o600, exist_ok=False)
    path.write_bytes(data)


def _export(options: argparse.Namespace) -> None:
    out, tracks = options.out, 0
    with read_gallery(options.gallery) as gallery:
        entries = gallery.histories(options.identities)
        if out.exists() and any(out.iterdir()):
            raise LuccError(f"{out}: is not empty; export to a new folder")
        make_private_folder(out / "crops")
        for entry in entries:
            for sighting in entry["sightings"]:
                sighting["crops"] = []
                for place, jpeg in enumerate(gallery.crops(sighting["sighting"])):
                    name = f"crops/{entry['identity']}_{sighting['sighting']}_{place}.jpg"
                    _write_private(out / name, jpeg)
                    sighting["crops"].append(name)
                trusted = gallery.strip(sighting["sighting"], only_trusted=True)
                folder = out / "tracks" / f"{entry['identity']}_{sighting['sighting']}"
                for place, jpeg in enumerate(trusted):
                    make_private_folder(folder)
                    _write_private(folder / f"{place}.jpg", jpeg)
                tracks += bool(trusted)
        sightings = gallery.sightings(options.identities)
        write_report(out / "report.html", gallery, sightings)
        write_visits(out / "visits.csv", sightings)
    # Last, since it marks the export as whole.
    _write_private(out / "identities.json", json.dumps(entries, indent=1).encode())
    logger.info(
        "%d identities in %s; %d tracks to learn from in tracks/", len(entries), out, tracks
    )


def _forget(options: argparse.Namespace) -> None:
    if (
        bool(options.identities) == (options.older_than is not None)
        or not (options.older_than or 0) >= 0
    ):
        raise LuccError("give either identities or --older-than DAYS, which is 0 or more")
    if not options.gallery.is_file():
        raise LuccError(f"{options.gallery}: no such gallery")
    with open_gallery(options.gallery) as gallery:
        if not (chosen := options.identities):
            gallery.await_clock(age := 86400 * options.older_than)
            chosen = gallery.not_seen_for(age)
        logger.info("forgot %d identities", gallery.forget(chosen))
