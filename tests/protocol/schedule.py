"""One seeded run of the whole protocol: an operator, some writers, and a network that fails."""

import itertools
import math
import random
import re
from collections import Counter, defaultdict

import httpx
from qdrant_client import models
from qdrant_client.http.exceptions import ApiException

from eigentrim import EigentrimError
from tests.protocol import model, writes
from tests.protocol.simulation import Killed, Simulation, is_write, moves_an_alias
from tests.protocol.stage import ALIAS, KEYS, PRESENT, SOURCE, TARGET, Stage

_WRITTEN = range(2, 9)
_VECTOR_EDITS = ("update_vectors", "delete_vectors")
_KINDS = [*["upsert"] * 6, *["delete"] * 3, *["set_payload"] * 3, "update_vectors", *_VECTOR_EDITS]
_KINDS += ["overwrite_payload", "delete_payload", "clear_payload"]
_CROWDS = [
    ["wrapped"],
    ["wrapped", "gate key", "mirror key"],
    ["wrapped", "unwrapped"],
    ["wrapped", "alias key"],
    ["wrapped", "unwrapped", *KEYS],
]
_LEFT_BEHIND = re.compile("alias is (moved|restored)|would lose|source and target differ")
_NO_ORIGINAL = re.compile(r"no original vector: ([\d, ]+)")
_LISTED = re.compile(r"(?:target|payload|vector): ([\d, ]+)")


class Lost(AssertionError):
    pass


def _ids_in(refusal):
    return list(map(int, re.findall(r"\d+", " ".join(_LISTED.findall(refusal)))))


class Writer:
    def __init__(self, schedule, name, kind):
        self.schedule, self.name, self.kind = schedule, name, kind
        self.rng = random.Random(schedule.rng.random())
        self.slow, self.frail = self.rng.choice([0, 0.1, 0.4]), self.rng.choice([0, 0, 0.15])
        self.edits_vectors = kind != "unwrapped"
        self.busy, self.client = False, None

    def begin(self, count, after):
        rng, simulation = self.rng, self.schedule.simulation

        def work():
            for _ in range(count):
                if not self.schedule.paused:
                    last = self.write()
                    simulation.sleep(rng.choice([0.001, 0.02, 0.3]))
                    if last.kind == "upsert" and rng.random() < 0.2:  # a short-lived point
                        simulation.sleep(rng.uniform(0, 2))
                        self.write("delete", [last.id])
            self.busy = False

        self.busy = True
        simulation.start(self.name, work, self.network, after)

    def write(self, kind=None, ids=None):
        rng, schedule, simulation = self.rng, self.schedule, self.schedule.simulation
        batched = not kind and rng.random() < 0.15
        kinds = [k for k in _KINDS if self.edits_vectors or k not in _VECTOR_EDITS]
        kind = kind or rng.choice(kinds)
        several = batched or (kind in ("upsert", "delete") and rng.random() < 0.2)
        self.span = span = model.Span(simulation.now)
        self.dead, self.lands = False, 0
        changes = [
            schedule.change(rng.choice(kinds) if batched else kind, point_id, span)
            for point_id in ids or schedule.some_ids(2 if several else 1)
        ]
        how = {"batched": batched, "by_filter": rng.random() < 0.15, "wait": rng.random() < 0.6}
        simulation.note(f"({self.kind}) {changes} {how}")
        self.client = self.client or schedule.stage.client(self.kind)
        try:
            writes.send(self.client, ALIAS, changes, **how)
            span.acknowledged, outcome = True, "acknowledged"
        except Killed:
            self.client, outcome = None, "killed"
        except (ApiException, EigentrimError) as error:
            outcome = f"failed: {' '.join(str(error).split())[:150]}"
        span.end = max(simulation.now, self.lands)
        simulation.note(outcome)
        schedule.seen[f"write {outcome.split(':')[0]}"] += 1
        return changes[-1]

    def network(self, request, deliver):
        rng, simulation, writing = self.rng, self.schedule.simulation, is_write(request)
        weight = 1 if writing else 0.3

        def delay(chance):
            held = rng.random() < chance * weight
            return rng.uniform(0, rng.choice([0.15, 1.5, 4, 9]) if held else 0.01)

        if self.dead:
            raise Killed
        fate = rng.random() < self.frail * weight and rng.choice(["killed", "timed out"])
        if not fate:
            simulation.sleep(delay(self.slow))
            reply = deliver()
            simulation.sleep(delay(self.slow / 3))
            return reply
        if writing and rng.random() < 0.7:  # it is on its way, and nobody waits for it
            self.lands = max(self.lands, simulation.now + (late := delay(0.5)))
            simulation.start(f"{self.name} late", deliver, after=late)
        self.dead = fate == "killed"
        raise Killed if self.dead else httpx.ReadTimeout("timed out")


class Schedule:
    def __init__(self, server, seed, kinds=None, resize=None):
        self.server, self.seed, self.simulation = server, seed, Simulation()
        self.rng = rng = random.Random(seed)
        self.seen, self.changes, self.numbers = Counter(), defaultdict(list), itertools.count(30)
        self.named = defaultdict(lambda: -math.inf)
        self.paused, self.recent, self.dies_in = False, [], math.inf
        self.mirror, self.eagerness = rng.random() < 0.6, rng.choice([0.3, 0.6, 1])
        kinds, self.resize = kinds or rng.choice(_CROWDS), resize
        if resize:  # the first cut-over has put an end to unwrapped writers
            kinds = [kind for kind in kinds if kind != "unwrapped"]
            self.mirror |= resize == "behind"
        self.writers = [Writer(self, f"w{n}", rng.choice(kinds)) for n in range(4)]
        self.seamless = all(w.kind in ("wrapped", "mirror key", "gate key") for w in self.writers)
        """Every writer mirrors, so no write may be left behind, whatever the operator is told."""

    def run(self):
        random.seed(self.seed)
        with self.simulation.installed():
            self.stage = Stage(self.server, self.simulation)
            self.stage.reset(self.resize)
            self.first = self.stage.held()
            self.simulation.start("operator", self._operate, self._network)
            self.simulation.run()
            self.check()
        return self.seen

    def some_ids(self, count):
        """Often those that were written a moment ago, or are being written."""
        ids = set()
        while len(ids) < count:
            busy = [i for i in _WRITTEN if any(c.span.end == math.inf for c in self.changes[i])]
            ids.add(self.rng.choice(self.rng.choice([busy, self.recent[-2:], []]) or _WRITTEN))
        self.recent += sorted(ids)
        return sorted(ids)

    def change(self, kind, point_id, span):
        made = model.Change(kind, point_id, next(self.numbers), self.rng.choice("ab"), span)
        self.changes[point_id].append(made)
        return made

    def check(self):
        live = self.stage.live()
        held = {name: self.stage.held(name) for name in (SOURCE, TARGET)}
        served, other = held[live], held[SOURCE if live == TARGET else TARGET]
        for i in {*_WRITTEN, *PRESENT}:
            sides = served.get(i), other.get(i)
            if why := model.fault(self.first.get(i), self.changes[i], *sides, self.named[i]):
                raise Lost(
                    f"seed {self.seed}: in {live!r}, point {i} is {sides[0]}; in the other "
                    f"collection it is {sides[1]}; {why}"
                )

    def _stir(self, chance, within=0.02):
        """Writes begin at the operator's steps, because that is when they can go wrong."""
        for writer in self.writers:
            if not (writer.busy or self.paused) and self.rng.random() < chance * self.eagerness:
                writer.begin(self.rng.choice([1, 1, 2]), self.rng.uniform(0, within))

    def _network(self, request, deliver):
        rng, moves = self.rng, moves_an_alias(request)
        self.dies_in -= 1
        if self.dies_in < 0:
            raise Killed
        self._stir(0.4 if moves else 0.3 if is_write(request) else 0.008)
        held = rng.random() < (0.4 if moves or is_write(request) else 0.01)
        self.simulation.sleep(rng.uniform(0, rng.choice([0.1, 3]) if held else 0.01))
        reply = deliver()
        if moves:
            self.moved = self.simulation.now
            self._stir(0.3, within=rng.choice([0.1, 2.5]))
        if self.dies_in == 0:
            raise Killed
        return reply

    def _pause(self):
        self.paused = True
        self.simulation.note("pauses the writers")
        while any(writer.busy for writer in self.writers) or any(
            change.span.end > self.simulation.now
            for change in itertools.chain(*self.changes.values())
        ):
            self.simulation.sleep(0.5)

    def _run(self, name, **options):
        """What it said if it refused, or else "". If it is killed, it is run again."""
        self.dies_in = self.rng.randrange(1, 45) if self.rng.random() < 0.12 else math.inf
        self.simulation.note(f"=== {name} {options}")
        try:
            self.stage.run(name, **options)
            said = ""
        except Killed:
            self.simulation.note("=== killed")
            self.seen[f"{name} killed"] += 1
            self._stir(0.3)
            return self._run(name, **options)
        except EigentrimError as error:
            said = str(error)
        self.simulation.note(f"=== {said or 'done'}")
        flags = [option for option in ("force", "carry_over") if option in options]
        self.seen[" ".join([name, *flags, "refused" if said else "done"])] += 1
        self.seamless &= self.mirror or name == "migrate"
        if _LEFT_BEHIND.search(said) and not self.seamless:
            self.named.update(dict.fromkeys(_ids_in(said), self.simulation.now))
        if (name, options) == ("rollback", {"force": True}) and not self.seamless:
            self.named.update(dict.fromkeys(_WRITTEN, self.simulation.now))
        self.dies_in = math.inf
        with self.simulation.unseen():
            self.check()
        if lost := _NO_ORIGINAL.search(said):  # the cure that the refusal gives
            curer = Writer(self, "cure", "wrapped")
            curer.write("upsert", list(map(int, re.findall(r"\d+", lost[1]))))
            if name == "migrate" and self.rng.random() < 0.8:
                return self._run(name, **options)
        return said

    def _resume(self):
        self.paused = False
        self._stir(0.5, within=0.5)
        self.simulation.sleep(self.rng.choice([0, 0.3, 1.5]))

    def _operate(self):
        rng = self.rng
        self._resume()
        self._run("migrate", mirror=self.mirror, reconcile=rng.random() < 0.5)
        self._show_vector_edits()
        if rng.random() < 0.1 and self._run("verify"):
            self._run("migrate", mirror=self.mirror)
        if self.mirror and rng.random() < 0.05:
            self._finalise()
        self._cut_over()
        if rng.random() < 0.35:
            self._roll_back()
            if rng.random() < 0.4:
                if rng.random() < 0.5:
                    self.mirror |= rng.random() < 0.5
                    self._run("migrate", mirror=self.mirror)
                self._cut_over()
        if self.mirror:
            self._finalise()
            if rng.random() < 0.1:
                self._roll_back()
        self._resume()

    def _show_vector_edits(self):
        """Qdrant cannot refuse an unwrapped client's, so `cutover` must have seen one before."""
        for writer in self.writers:
            if writer.kind == "unwrapped" and self.rng.random() < 0.15:
                vectors = [models.PointVectors(id=20, vector=writes.VECTORS[20].tolist())]
                with self.simulation.unseen():
                    self.stage.admin.update_vectors(ALIAS, vectors)
                writer.edits_vectors = True

    def _cut_over(self):
        self.named_before = dict(self.named)
        if not self.mirror and self.rng.random() < 0.3:
            self._pause()
        for _ in range(3):
            said = self._run("cutover")
            if "update_vectors or delete_vectors" in said:
                self._pause()
                for writer in self.writers:
                    if writer.kind == "unwrapped" and writer.edits_vectors:
                        writer.kind, writer.client = "wrapped", None
                self._resume()
            elif "--carry-over" in said:
                self._pause()
                self._carry_over(_ids_in(said))
                break
            elif "Pause the writers" in said or "repeat" in said.lower():
                self._pause()
            else:
                break
        self._resume()

    def _carry_over(self, ids):
        """Only on the terms that the refusal gives. Then those points have no excuse left."""
        if any(change.span.end > self.moved for i in ids for change in self.changes[i]):
            self._run("cutover")
        else:
            self.named.update({i: self.named_before.get(i, -math.inf) for i in ids})
            self._run("cutover", carry_over=True)

    def _roll_back(self):
        if "--force" in self._run("rollback") and self.rng.random() < 0.5:
            self._run("rollback", force=True)
        self._resume()

    def _finalise(self):
        said = self._run("finalise")
        if "Run migrate again" in said:
            self._run("migrate", mirror=True)
        if "--force" in said:
            self._run("finalise", force=True)
        self.mirror = False
        self._resume()
