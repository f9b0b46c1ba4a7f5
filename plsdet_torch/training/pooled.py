"""Training on a pool of described windows, to which each round adds hard negatives."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

import torch
from torch import Tensor

from ..data.labels import Clip
from ..errors import InputError
from ..runtime.detector import Detector
from .augmentation import Augmenter
from .checkpoints import Searches
from .loading import map_ahead, prepared
from .matching import is_background, is_misplaced
from .memory import batch_size, pool_device, require_memory
from .pool import Pool
from .recipe import PooledRecipe
from .samples import Cropper, Placements, Samples, in_batches, iou_of
from .sampling import Sampler, Scatter, some_people, visiting_order
from .split import count_people
from .trainer import SHOWN_NEGATIVES, Trainer, Workspace

_FEWEST = 0.25  # Of a round's quota: a pool with fewer negatives is topped up with random ones.
_BACKGROUND = 0.25  # The IoU above which a pasted person would spoil a negative.
_MAX_UNSEEN = 500  # Held-out people are enough to set thresholds on.
_MAX_EXAMPLES = 1000  # People are enough to learn filters from, and to lend neighbours.
_CPU_BATCH = 64  # Crops that are described together; even, as every second one may be mirrored.
_GPU_BATCH = 256
_BYTES_PER_PIXEL = 200  # Of a crop, while it is augmented and described.
_BYTES_PER_FEATURE = 4
_BYTES_WHILE_FITTING = 5  # Boosting adds a quantised copy.


class PooledTrainer(Trainer):
    """A subclass describes crops, and fits a fresh detector to the pool in each round."""

    recipe: PooledRecipe
    pool: Pool

    def __init__(
        self, recipe: PooledRecipe, workspace: Workspace, cropper: Cropper, features: int
    ) -> None:
        """Each of the `cropper`'s crops is described by `features` numbers."""
        super().__init__(recipe, workspace)
        self._cropper = cropper
        self._features = features
        positives = recipe.positives
        training, held_out = self.usable(
            positives.min_height, positives.min_visibility, "positives"
        )
        self._people = some_people(training.clips, positives.most_people, self.generator("people"))
        self._unseen = some_people(held_out.clips, _MAX_UNSEEN, self.generator("held-out people"))
        self._positives = count_people(self._people) * positives.per_person
        self._values = (self._positives + recipe.negatives.pool) * features
        require_memory(self._values * _BYTES_PER_FEATURE, "negatives.pool or positives.most_people")

    @abstractmethod
    def describe(self, crops: Tensor) -> Tensor:
        """`(N, F)` features of uint8 RGB crops."""

    def learn_features(self, people: Tensor) -> None:
        """Set up `describe`, from crops of centred people on the CPU."""

    def _sampler(self, *purpose: str | int, vary: bool = False) -> Sampler:
        return Sampler(self.workspace.loader, self._cropper.window, self.generator(*purpose), vary)

    def _described(
        self,
        placements: Iterable[Placements],
        change: Callable[[Samples, Augmenter], Tensor],
        *purpose: str | int,
    ) -> Iterator[Tensor]:
        """The features of batches of crops, as `change` gives them."""

        def cut(job: tuple[int, list[Placements]]) -> tuple[int, Samples]:
            return job[0], self._cropper(job[1])

        def describe(job: tuple[int, Samples]) -> Tensor:
            generator = self.generator("augmentation", *purpose, job[0])
            augmenter = Augmenter(self.recipe.augmentation, self._cropper, self._donors, generator)
            return self.describe(change(job[1].to(self.device), augmenter))

        bytes_each = _BYTES_PER_PIXEL * math.prod(self._cropper.size)
        pairs = batch_size(self.device, 2 * bytes_each, _CPU_BATCH // 2, _GPU_BATCH // 2)
        return prepared(enumerate(in_batches(placements, 2 * pairs)), cut, describe, self.device)

    def start(self) -> None:
        """Describe the people."""
        settings = self.recipe.positives
        examples = some_people(self._people, _MAX_EXAMPLES, self.generator("examples"))
        batches = in_batches(self._sampler().on_people(examples), _CPU_BATCH)
        centred = Samples.join(list(map_ahead(self._cropper, batches)))
        self.learn_features(centred.crops)
        self._donors = centred.to(self.device)

        sampler = self._sampler("positives")
        if settings.random_samples:
            scatter = Scatter(settings.shift, settings.shift, settings.scale, settings.stretch)
            placements = sampler.around_people(self._people, settings.random_samples, scatter)
        else:
            placements = sampler.on_people(self._people, settings.jitter, 1 + settings.mirror)

        def change(samples: Samples, augment: Augmenter) -> Tensor:
            if settings.mirror:
                samples.mirror_(slice(1, None, 2))
            return augment(samples).crops

        device = pool_device(self.device, self._values * _BYTES_WHILE_FITTING)
        self.pool = Pool(self._positives, self.recipe.negatives.pool, self._features, device)
        self.pool.set_positives(self._described(placements, change, "positives"))

    def unseen(self, jitter: int) -> Tensor:
        """`(people, shifts, F)` of the held-out people, as they are, on the CPU."""
        placements = self._sampler().on_people(self._unseen, jitter)
        batches = self._described(placements, lambda samples, _: samples.crops)
        rows = torch.cat([batch.cpu() for batch in batches])
        return rows.unflatten(0, (count_people(self._unseen), -1))

    def clips_of(self, number: int) -> list[Clip]:
        """See `Trainer.clips_of`."""
        most = self.recipe.negatives.per_round
        return visiting_order(
            self.workspace.training.complete, most, self.generator("visit", number)
        )

    def _mistakes(
        self, number: int, detector: Detector | None, searches: Searches
    ) -> Iterator[Placements]:
        """The detector's boxes on background and its badly placed ones, or else random windows."""
        settings = self.recipe.negatives
        window = self._cropper.window
        if detector:
            min_height = settings.min_height or window.person_height
            detector = copy.copy(detector).configure(min_height=min_height)
        background = self._sampler("background", number, vary=settings.vary).negatives(
            self.clips_of(number),
            partial(is_background, max_overlap=settings.max_overlap),
            (settings.per_round, settings.per_image),
            detector,
            searches.setdefault("background", []),
        )
        if not detector or not settings.misplaced:
            return background
        sampler = self._sampler("misplaced", number, vary=settings.vary)
        misplaced = sampler.negatives(
            visiting_order(self.workspace.training.clips, settings.misplaced, sampler.generator),
            partial(is_misplaced, aspect=window.aspect),
            (settings.misplaced, settings.per_image),
            detector,
            searches.setdefault("misplaced", []),
        )
        return chain(background, misplaced)

    def _add_negatives(self, number: int, placements: Iterable[Placements], kind: str) -> int:
        def change(samples: Samples, augment: Augmenter) -> Tensor:
            crops, deltas = augment(samples)
            is_spoilt = iou_of(deltas) > iou_of(samples.deltas).clamp_min(_BACKGROUND)
            return samples.crops.where(is_spoilt[:, None, None, None], crops)

        batches = self._described(placements, change, kind, number)
        return self.pool.add_negatives(batches, self.generator("slots", kind, number))

    def _mine(
        self, number: int, previous: Detector | None, searches: Searches
    ) -> tuple[int, Tensor]:
        """Add to the pool. Gives the number of new negatives, and a crop from each of the first frames."""
        shown = [torch.empty(0, 3, *self._cropper.size, dtype=torch.uint8)]

        def show(placements: Placements) -> Placements:
            if len(placements.boxes) and len(shown) <= SHOWN_NEGATIVES:
                shown.append(self._cropper([placements.take(slice(1))]).crops)
            return placements

        added = self._add_negatives(
            number, map(show, self._mistakes(number, previous, searches)), "mined"
        )
        if previous and len(self.pool.negatives) < self.recipe.negatives.per_round * _FEWEST:
            added += self._add_negatives(number, self._mistakes(number, None, {}), "random")
        if len(self.pool.negatives) < 2:
            raise InputError(
                "no background: add person-free images that are larger than the window"
            )
        return added, torch.cat(shown)

    def sample(self, number: int, previous: Detector | None, searches: Searches) -> None:
        """See `Trainer.sample`."""
        self.show_negatives(*self._mine(number, previous, searches), number)

    def replay(self, number: int, previous: Detector | None, searches: Searches) -> None:
        """See `Trainer.replay`."""
        self._mine(number, previous, searches)
