"""Drawing the verifiers' samples, each verifier's from the boxes that will reach it when it detects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

from ..boxes import nms_mask
from ..data.labels import Clip
from ..errors import InputError
from ..models.base import VerifierName
from ..models.verified import VerifiedModel
from ..models.verifier import Prediction, Verifier
from ..runtime.detector import Detector
from .loading import map_ahead
from .optimisation import objectness_errors, predict
from .recipe import Sampling
from .samples import BOX_CODER, Cropper, HardestSamples, Placements, Samples, in_batches
from .sampling import CORRECTED_SCATTER, PROPOSAL_SCATTER, Sampler, Scatter
from .split import Part, count_people

_BATCH = 512  # Boxes that are cut and scored together.
_UNPICKED = 0.06  # The chance that a proposal is kept however easy it is.
_SAME_PLACE = 0.8  # The IoU from which corrected proposals are one sample.
_SCATTERS: dict[VerifierName, Scatter] = {"sifter": PROPOSAL_SCATTER, "judge": CORRECTED_SCATTER}

Drawn = dict[VerifierName, list[Samples]]


@dataclass(frozen=True)
class Miner:
    """Draws one round's samples from a part, and cuts them as each verifier sees them."""

    sampler: Sampler
    part: Part
    croppers: Mapping[VerifierName, Cropper]
    settings: Sampling

    def _cut(
        self, name: VerifierName, placements: Iterable[Placements]
    ) -> Iterator[tuple[list[Placements], Samples]]:
        known = (self.sampler.known(some, self.part) for some in placements)
        return map_ahead(
            lambda batch: (batch, self.croppers[name](batch)), in_batches(known, _BATCH)
        )

    def around_people(self, clips: Sequence[Clip]) -> Drawn:
        """Boxes scattered around everyone, whether or not they would be proposed."""
        each = min(
            self.settings.per_person, self.settings.most_samples / max(count_people(clips), 1)
        )
        drawn = {
            name: [
                samples
                for _, samples in self._cut(name, self.sampler.around_people(clips, each, scatter))
            ]
            for name, scatter in _SCATTERS.items()
        }
        if not all(drawn.values()):
            raise InputError("a round drew nobody; raise sampling.most_samples")
        return drawn

    def _offer(
        self, hardest: HardestSamples, samples: Samples, verifier: Verifier | None
    ) -> Prediction | None:
        luck = torch.rand(samples.size, generator=self.sampler.generator)
        seen = predict(verifier, samples) if verifier else None
        hardest.add(
            samples, objectness_errors(seen, samples) + (luck < _UNPICKED) if seen else luck
        )
        return seen

    def _corrected(
        self, batch: list[Placements], seen: Prediction, model: VerifiedModel
    ) -> Iterator[Placements]:
        """What a sifter that saw this would pass on."""
        counts = [len(some.boxes) for some in batch]
        limits = model.sifter.max_deltas.cpu()
        for some, objectness, deltas in zip(
            batch,
            seen.objectness.split(counts),
            seen.deltas.clamp(-limits, limits).split(counts),
            strict=True,
        ):
            deltas[:, 0] *= some.stretch
            boxes = BOX_CODER.decode(some.boxes, deltas)
            likely = objectness >= model.settings.min_objectness - self.settings.lenience
            yield self.sampler.nudged(
                some.labelled, boxes[nms_mask(boxes, objectness, likely, _SAME_PLACE)]
            )

    def mistakes(
        self, clips: Sequence[Clip], proposer: Detector, model: VerifiedModel | None
    ) -> Drawn:
        """The proposals that a model's verifiers get most wrong, or with no model any."""
        hardest = {name: HardestSamples(self.settings.proposals) for name in self.croppers}

        def sifted() -> Iterator[Placements]:
            proposals = self.sampler.proposals(clips, proposer, self.settings.copies)
            for batch, samples in self._cut("sifter", proposals):
                seen = self._offer(hardest["sifter"], samples, model.sifter if model else None)
                yield from self._corrected(batch, seen, model) if model and seen else batch

        for _, samples in self._cut("judge", sifted()):
            self._offer(hardest["judge"], samples, model.judge if model else None)
        return {name: kept.parts() for name, kept in hardest.items()}
