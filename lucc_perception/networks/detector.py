"""A Hugging Face object detector as a stage that finds vehicles."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoImageProcessor, AutoModelForObjectDetection
from transformers.utils import logging as transformers_logging

from lucc_perception.errors import LuccError, first_line
from lucc_perception.model_store import REVISIONS
from lucc_perception.networks.backbones import Normalise
from lucc_perception.networks.hub import configure_hub
from lucc_perception.networks.layers import health
from lucc_perception.networks.stage import Stage

# What a detector trained on COCO calls a car that it sees from straight above. No real one of
# these fills a hundredth of a traffic camera's frame.
_FROM_ABOVE, _LARGE = ("cell phone", "remote", "mouse"), 0.01


class Detector(Stage):
    """Works with the DETR family, whose queries each give a box and class logits.

    Args:
        source: A Hugging Face name, or a folder.
        classes: Those that count as vehicles, in lower case. One that it lacks is an error.
        optional: The classes that it may lack, as long as it has another.

    """

    name = "detector"
    inputs = ("image",)
    outputs = ("boxes", "scores", "kinds")
    vehicles: Tensor
    mistaken: Tensor
    kinds: Tensor

    def __init__(self, source: str, classes: Sequence[str], optional: Sequence[str] = ()) -> None:
        super().__init__()
        configure_hub()
        transformers_logging.set_verbosity_error()
        transformers_logging.disable_progress_bar()
        pinned = {"revision": REVISIONS.get(source, "main")}
        try:
            config = AutoConfig.from_pretrained(source, **pinned)
            # Or transformers 4 downloads a backbone's weights, only to overwrite them.
            config.use_pretrained_backbone = False
            network = AutoModelForObjectDetection.from_pretrained(source, config=config, **pinned)
            processor = AutoImageProcessor.from_pretrained(source, **pinned)
        except Exception as error:  # the hub, HTTP and torch each have errors of their own
            raise LuccError(f"cannot load the detector {source}: {first_line(error)}") from error
        self.network: Any = network.eval()
        statistics = (processor.image_mean, processor.image_std)
        self.normalise = (
            Normalise(*statistics) if processor.do_normalize else Normalise((0, 0, 0), (1, 1, 1))
        )
        names = {int(number): name.lower() for number, name in config.id2label.items()}
        self._classes = len(names)
        unknown = [name for name in classes if name not in (*names.values(), *optional)]
        wanted = [number for number, name in names.items() if name in classes]
        if unknown or not wanted:
            name = (unknown or [*classes, ""])[0]
            near = get_close_matches(name, set(names.values()), n=1, cutoff=0.5)
            hint = f"; it has {', '.join(near)}" if near else ""
            raise LuccError(f"vehicle_classes: the detector {source} has no class {name!r}{hint}")
        mistaken = [n for n, name in names.items() if name in _FROM_ABOVE and "car" in classes]
        for name, numbers in (("vehicles", wanted), ("mistaken", set(mistaken) - set(wanted))):
            chosen = torch.tensor([float(number in numbers) for number in range(self._classes)])
            self.register_buffer(name, chosen, persistent=False)
        called = [
            "car" if number in mistaken and number not in wanted else names[number]
            for number in range(self._classes)
        ]
        kinds = torch.tensor([[float(name == kind) for kind in classes] for name in called])
        self.register_buffer("kinds", kinds, persistent=False)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """B x H x W x 3 BGR bytes -> B x Q x 4 corners as fractions, and B x Q scores.

        The third output is B x Q x K: the score of each of `classes`.
        """
        found = self.network(pixel_values=self.normalise(image))
        logits, (centres, sizes) = found.logits.float(), found.pred_boxes.float().chunk(2, 2)
        large = (sizes[..., :1] * sizes[..., 1:] > _LARGE).float()
        counted = self.vehicles + large * self.mistaken
        if logits.shape[2] > self._classes:  # with a "no object" class, the classes compete
            by_class = logits.softmax(2)[..., : self._classes] * counted
            scores = by_class.sum(2)
        else:
            by_class = logits.sigmoid() * counted
            scores = by_class.amax(2)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 2)
        return boxes, scores, by_class.float() @ self.kinds.float(), health(logits, boxes)
