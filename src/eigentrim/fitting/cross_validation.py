"""Trying a candidate on queries that it was not fitted on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from eigentrim.arrays import Floats, Ints
from eigentrim.fitting.codec_training import with_codec
from eigentrim.fitting.folds import FOLDS, deal, set_aside
from eigentrim.fitting.recipes import Fitter, NoSupport, Recipe
from eigentrim.fitting.trial import Trial
from eigentrim.fitting.workload import Workload
from eigentrim.progress import Progress
from eigentrim.stores.codecs import Codec, Codecs, Coder
from eigentrim.transform import Transform

_ENOUGH_HELD_OUT = 900
_MOST_HELD_OUT = 1500


@dataclass(frozen=True)
class Candidate:
    recipe: Recipe
    k: int
    codec: Codec | None = None
    """None stands for exact float32."""

    def probing(self, nprobe: int | None) -> Self:
        return replace(self, codec=self.codec and self.codec.model_copy(update={"nprobe": nprobe}))


class CrossValidation:
    """Cross-fits candidates over the workload. `reserve` keeps a share out of all choosing."""

    def __init__(
        self,
        fitter: Fitter,
        workload: Workload,
        codecs: Codecs | None,
        reserve: bool,
        progress: Progress,
    ) -> None:
        self.fitter, self.workload, self._codecs, self._progress = (
            fitter,
            workload,
            codecs,
            progress,
        )
        aside = set_aside(fitter.twins, fitter.seed) if reserve else np.zeros(0, int)
        self.reserved = aside[:_MOST_HELD_OUT]
        self.choosing = np.setdiff1d(np.arange(len(workload.queries)), aside)
        self.results: dict[Candidate, Floats] = {}
        self._whole_results: dict[Candidate, Floats] = {}
        self._fitted: dict[tuple[Candidate, bytes], tuple[Transform, Coder | None]] = {}
        self._recent: dict[tuple[Candidate, bytes, bool], Trial] = {}
        """Only a few trials are kept, since each may hold an index."""

    @cached_property
    def _folds(self) -> list[Ints]:
        """As many held-out shares as it takes to have enough queries."""
        hands = deal(self.fitter.twins, self.choosing, FOLDS, self.fitter.seed)
        enough = np.searchsorted(np.cumsum([len(hand) for hand in hands]), _ENOUGH_HELD_OUT)
        return hands[: int(enough) + 1]

    @cached_property
    def held_out(self) -> Ints:
        return np.concatenate([fold[:_MOST_HELD_OUT] for fold in self._folds])

    def scores(self, candidate: Candidate, whole: bool = False) -> Floats:
        """The score of each held-out query; `whole` searches the entire collection."""
        whole = whole and not self.workload.sample.complete
        known = self._whole_results if whole else self.results
        if candidate not in known:
            self._progress("Trying candidates", len(self.results), 0)
            nprobe = candidate.codec.nprobe if candidate.codec else None
            known[candidate] = self.results[candidate] = np.concatenate(
                [
                    trial.scores(tested, nprobe) if trial else np.zeros(len(tested))
                    for trial, tested in self.trials(candidate, whole)
                ]
            )
        return known[candidate]

    def trials(self, candidate: Candidate, whole: bool) -> Iterator[tuple[Trial | None, Ints]]:
        """Each fit of the candidate, if it can be made, with the queries held out from it."""
        if not candidate.recipe.learns:
            yield self.trial(candidate, self.choosing, whole), self.held_out
        elif len(self._folds[0]) == len(self.choosing):  # one group: nothing can be held out
            yield None, self.held_out
        else:
            for fold in self._folds:
                training = np.setdiff1d(self.choosing, fold)
                yield self.trial(candidate, training, whole), fold[:_MOST_HELD_OUT]

    def settled(self, candidate: Candidate) -> Codec:
        """The candidate's codec, with the settings that training chose."""
        asked, (trial, _) = candidate.codec or Codec(), next(self.trials(candidate, False))
        if trial is None or trial.coder is None:
            return asked
        codec = trial.coder.codec
        return codec.model_copy(update={"nprobe": asked.nprobe or codec.nprobe})

    def trial(self, candidate: Candidate, training: Ints, whole: bool) -> Trial | None:
        """One serves for any number of probes."""
        workload, codecs = self.workload, self._codecs
        key = (candidate.probing(None), training.tobytes())
        try:
            transform, coder = self._fit(key[0], training)
        except NoSupport:
            return None
        whole = whole and not workload.sample.complete
        trial = self._recent.pop((*key, whole), None) or Trial(
            workload, transform, coder, codecs.local if codecs else None, whole
        )
        self._recent = dict(
            [*self._recent.items(), ((*key, whole), trial)][-2 * len(self._folds) :]
        )
        return trial

    def _fit(self, candidate: Candidate, training: Ints) -> tuple[Transform, Coder | None]:
        """Codecs at one k share a transform."""
        workload, key = self.workload, (candidate, training.tobytes())
        if key in self._fitted:
            return self._fitted[key]
        if candidate.codec and self._codecs:
            self._fitted[key] = with_codec(
                self._fit(replace(candidate, codec=None), training)[0],
                candidate.codec,
                self._codecs,
                workload.sample,
                None if workload.stand_ins else workload.queries[training],
            )
        else:
            self._fitted[key] = self.fitter.fit(candidate.recipe, candidate.k, training), None
        return self._fitted[key]
