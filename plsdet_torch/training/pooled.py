"""Training on a pool of described windows, to which each round adds hard negatives."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

import torch
from torch import Tensor

from ..data.labels import Dataset
from ..errors import InputError
from ..features.geometry import Window
from ..runtime.detector import Detector
from .augmentation import Augmenter, Views
from .checkpoints import Searches
from .crops import Cropper
from .negatives import negative_crops
from .offsets import overlap_of
from .pool import Pool
from .positives import People, Positives
from .recipe import PooledRecipe
from .trainer import Trainer, Workspace, require_people

_FEWEST = 0.25  # Of a round's quota: a pool with fewer negatives is topped up with random ones.
_BACKGROUND = 0.25  # The IoU above which a pasted person would spoil a negative.
_BATCH = 64  # Crops described together.
_MOST_UNSEEN = 500  # Held-out people are enough to calibrate on, and bound its memory.


def _in_batches(parts: Iterator[Tensor]) -> Iterator[Tensor]:
    waiting: list[Tensor] = []
    for part in parts:
        waiting.append(part)
        if sum(map(len, waiting)) >= _BATCH:
            yield torch.cat(waiting)
            waiting.clear()
    if waiting:
        yield torch.cat(waiting)


class PooledTrainer(Trainer):
    """A subclass calls `fill_pool`, and fits a fresh detector to the pool in each round."""

    recipe: PooledRecipe

    def __init__(
        self,
        recipe: PooledRecipe,
        dataset: Dataset,
        workspace: Workspace,
        window: Window,
        margin: int,
    ) -> None:
        """Samples are cut as `window`s with `margin` pixels on every side."""
        super().__init__(recipe, dataset, workspace)
        self.cropper = Cropper(window, margin, self.device)
        self.search_height = recipe.negatives.min_height or window.person_height

    def _people_of(self, part: Dataset, settings: Positives, name: str) -> People:
        people = People(part.clips, self.cropper, settings, self.generator)
        require_people(people.count, name, "positives")
        return people

    def people(self) -> People:
        """The people to train on."""
        return self._people_of(self.training, self.recipe.positives, "training")

    def fill_pool(self, people: People, extract: Callable[[Tensor], Tensor], features: int) -> None:
        """Describe the people. `extract` takes uint8 RGB crops to `features` numbers each."""
        augment = Augmenter(
            self.recipe.augmentation,
            self.cropper.window,
            Views.centred(people.centred),
            self.generator,
        )
        self._extract, self._augment = extract, augment
        self.pool = Pool(
            people.count * people.views, self.recipe.negatives.pool, features, self.device
        )
        people.describe(
            lambda crops: extract(augment(Views.centred(crops)).crops), self.pool.positives
        )

    def unseen(self, jitter: int) -> Tensor:
        """`(people, views, features)` of the held-out people, as they are, at each shift."""
        sliding = replace(
            self.recipe.positives,
            mirror=False,
            jitter=jitter,
            random_views=0,
            most_people=_MOST_UNSEEN,
        )
        people = self._people_of(self.held_out, sliding, "held-out")
        samples = self.pool.positives.new_empty(
            people.count, people.views, self.pool.positives.shape[1]
        )
        people.describe(self._extract, samples.flatten(0, 1))
        return samples

    def _mine(self, detector: Detector | None, searches: Searches, shown: list[Tensor]) -> int:
        """Add a detector's false positives to the pool, or random windows if there is none yet."""
        settings = self.recipe.negatives
        if detector:
            detector.configure(min_height=self.search_height)
        shared, clips = (self.cropper, settings, detector, self.generator), self.training.clips
        crops = negative_crops(
            self.training.backgrounds or clips, *shared, searches.setdefault("background", [])
        )
        if detector and settings.misplaced:
            crops = chain(
                crops,
                negative_crops(
                    clips, *shared, searches.setdefault("misplaced", []), misplaced=True
                ),
            )

        def describe(batch: Tensor) -> Tensor:
            shown.append(batch[:1].clone())
            crops, offsets = self._augment(Views.of_nobody(batch))
            peopled = overlap_of(offsets, self.cropper.window.aspect) > _BACKGROUND
            return self._extract(batch.where(peopled[:, None, None, None], crops))

        added = self.pool.add_negatives(map(describe, _in_batches(crops)), self.generator)
        if detector and len(self.pool.negatives) < settings.per_round * _FEWEST:
            return added + self._mine(None, {}, shown)
        if len(self.pool.negatives) < 2:
            raise InputError(
                "no background: add person-free images that are larger than the window"
            )
        return added

    @abstractmethod
    def fit_round(self, number: int) -> Detector:
        """Fit a fresh detector to the pool, set up to mine with."""

    def new_round(self, number: int, previous: Detector | None, searches: Searches) -> Detector:
        """See `Trainer.new_round`."""
        with self.timing("mining", number):
            self.replay(number, previous, searches)
        return self.fit_round(number)

    def replay(self, number: int, previous: Detector | None, searches: Searches) -> None:
        """See `Trainer.replay`."""
        shown: list[Tensor] = []
        added = self._mine(previous, searches, shown)
        self.show_negatives(added, torch.cat(shown) if shown else self.pool.samples[:0], number)
