"""The teacher's two large pretrained networks, which come from `transformers`."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_convert
from torchvision.transforms.v2.functional import normalize

from ...boxes import Detections
from ...errors import InputError, reason
from ..memory import has_bfloat16

_MEAN = [0.485, 0.456, 0.406]  # ImageNet's, as both networks expect.
_STD = [0.229, 0.224, 0.225]
_SHORT_SIDES = 560, 768  # An image is enlarged to the first, or reduced to the second.
_MIN_SCORE = 0.05


class _Pretrained:
    """A network that is loaded when it is first needed, by its name on the hub or from a folder."""

    auto_class: str

    def __init__(self, name: str, device: torch.device) -> None:
        self.name = name
        self._device = device
        self._dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32

    @cached_property
    def _model(self) -> Any:
        try:
            import transformers

            model = getattr(transformers, self.auto_class).from_pretrained(self.name)
        except ImportError as error:
            raise InputError("a teacher needs: pip install 'plsdet-torch[teacher]'") from error
        except (OSError, ValueError) as error:
            raise InputError(f"{self.name}: cannot load the teacher: {reason(error)}") from error
        model = model.eval().requires_grad_(False)
        model.base_model.to(self._dtype)  # Its heads keep their precision.
        return model.to(self._device, memory_format=torch.channels_last)

    def _tokens(self, images: Tensor) -> Tensor:
        """`(B, T, C)` for RGB images of values from 0 to 255."""
        images = normalize(images.to(self._device) / 255, _MEAN, _STD)
        images = images.to(self._dtype, memory_format=torch.channels_last)
        return self._model.base_model(images).last_hidden_state.float()


class Finder(_Pretrained):
    """DETR, which boxes as much of each person as can be seen."""

    auto_class = "DetrForObjectDetection"

    def __call__(self, pixels: Tensor) -> Detections:
        """Those in a uint8 RGB image `(3, H, W)`, down to faint guesses."""
        _, height, width = pixels.shape
        short = min(height, width)
        scale = min(max(short, _SHORT_SIDES[0]), _SHORT_SIDES[1]) / short
        resized = functional.interpolate(
            pixels[None].float(), scale_factor=scale, mode="bilinear", antialias=True
        )
        model = self._model
        tokens = self._tokens(resized)[0]
        scores = model.class_labels_classifier(tokens).softmax(1)[
            :, model.config.label2id["person"]
        ]
        boxes = box_convert(model.bbox_predictor(tokens).sigmoid(), "cxcywh", "xyxy")
        found = Detections(boxes * boxes.new_tensor([width, height] * 2), scores)
        return found[scores >= _MIN_SCORE].to("cpu")


class Describer(_Pretrained):
    """DINOv2, from whose features a linear map can read what each patch shows."""

    auto_class = "Dinov2Model"
    patch = 14

    def __call__(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """Features of whole crops `(N, C)`, and of their patches `(N, rows, columns, C)`."""
        tokens = self._tokens(crops).cpu()
        return tokens[:, 0], tokens[:, 1:].unflatten(1, (crops.shape[2] // self.patch, -1))
