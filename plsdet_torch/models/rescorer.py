"""The last look at a box: how likely it is to be a person, given the boxes that it touches."""

from typing import cast

import torch
from torch import Tensor, nn

from ..boxes import PaddedDetections, box_iou

CUES = 4  # What the verifiers say of a box.
NEIGHBOURS = 4
_RELATIONS = 8
_WIDTH = 32
_SCORE_STD = 4.0


def neighbourhoods(found: PaddedDetections) -> tuple[Tensor, Tensor]:
    """How each box stands to the few that cover most of it, `(B, K, n, 8)`, and which touch it at all."""
    boxes, scores = found
    count = scores.shape[1]
    others = found.valid[:, None] & ~torch.eye(count, dtype=torch.bool, device=boxes.device)
    covered, nearest = (box_iou(boxes, boxes, "first") * others).topk(min(NEIGHBOURS, count))
    left, top, right, bottom = boxes.unbind(2)
    height = bottom - top
    score = scores.nan_to_num(neginf=0) / _SCORE_STD
    mine = torch.stack([(left + right) / 2, top, bottom, height.log(), score], 2)
    theirs = mine.gather(1, nearest.flatten(1)[..., None].expand(-1, -1, 5)).unflatten(
        1, (count, -1)
    )
    offsets, growth, lead = (theirs - mine[:, :, None]).split([3, 1, 1], 3)
    across, down = (offsets / height[..., None, None]).clamp(-2, 2).split([1, 2], 3)
    relations = [
        covered[..., None],
        4 * across.abs(),
        2 * down,
        2 * growth,
        theirs[..., 4:],
        lead,
        lead.sign(),
    ]
    return torch.cat(relations, 3), covered > 0


class Rescorer(nn.Module):
    """Marks down the parts of a larger person, second boxes on one person, and boxes across two."""

    def __init__(self) -> None:
        super().__init__()
        self.relate = nn.Sequential(
            nn.Linear(_RELATIONS, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()
        )
        self.conclude = nn.Sequential(
            nn.Linear(_WIDTH + CUES, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1)
        )
        for tensor in self.conclude[-1].parameters():
            nn.init.zeros_(tensor)  # Until it is fitted, it changes no score.
        self.float()  # Whatever torch's default type is.

    def forward(self, cues: Tensor, relations: Tensor, touching: Tensor) -> Tensor:
        """What to add to the scores of boxes with these `(..., 4)` cues and these `neighbourhoods`."""
        dtype = cast(nn.Linear, self.conclude[0]).weight.dtype
        context = (self.relate(relations.to(dtype)) * touching[..., None]).amax(-2)
        cues = (cues / _SCORE_STD).to(dtype)
        return self.conclude(torch.cat([context, cues], -1))[..., 0].float()
