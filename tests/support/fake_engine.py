"""An engine whose kernels take scripted times on a clock of its own, to test the tuner's search."""

from dataclasses import dataclass

import numpy as np

from tosmith.engines.choosing import Chooser
from tosmith.engines.tuning.racing import Build
from tosmith.engines.tuning.search import Budget, Search
from tosmith.errors import ExecutionError
from tosmith.ir import Origin
from tosmith.ir.origin import Layer


@dataclass(frozen=True)
class Tile:
    size: int


class FakeEngine:
    """`kernels` give the milliseconds of tiles 0 (the rule's), 1, 2... The key "a/b" belongs to layer a."""

    def __init__(self, kernels, noise=0.0, seed=0, wrong=(), unbuildable=(), whole_factor=None):
        self.kernels, self.noise, self.rng = kernels, noise, np.random.default_rng(seed)
        self.wrong, self.unbuildable = set(wrong), set(unbuildable)
        self.whole_factor = whole_factor or (lambda picks: 1)
        self.now, self.builds = 0.0, []

    def seconds(self, key, size):
        return self.kernels[key][size] / 1e3

    def by_kernel(self, choices):
        chooser, picks = Chooser(choices), {}
        origins = [Origin((Layer(key.split("/")[0], "Conv"),)) for key in self.kernels]
        for (key, times), origin in zip(self.kernels.items(), origins, strict=True):
            tiles = [Tile(size) for size in range(len(times))]
            picks[key] = chooser.choose(key, origin, tiles[0], tiles.copy).size
        self.now += 0.1 if picks in self.builds else 1
        self.builds.append(picks)
        if self.unbuildable & picks.items():
            raise ExecutionError("out of resources\nand a long log")

        def run():
            seconds = np.array([self.seconds(*pick) for pick in picks.items()])
            seconds *= 1 + self.noise * self.rng.exponential(size=len(picks))
            self.now += seconds.sum()
            return [np.array(bool(self.wrong & picks.items()))], seconds

        return Build(chooser.decisions, origins, run)

    def whole(self, choices):
        build = self.by_kernel(choices)
        factor = self.whole_factor(self.builds[-1])

        def run():
            results, seconds = build.run()
            return results, factor * seconds.sum(keepdims=True)

        return Build(build.decisions, [Origin()], run)

    def agrees(self, results, wanted):
        return results == wanted

    def search(self, seconds=1000, stored=None, only_new=False):
        search = Search(self, stored or {}, Budget(seconds, lambda: self.now, lambda *_: None), only_new)
        search.run()
        return search
