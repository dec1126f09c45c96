"""The time that a query takes, measured on a trial's index."""

import statistics
import time

from eigentrim.arrays import Floats
from eigentrim.evaluation.metrics import DEPTH
from eigentrim.fitting.trial import Trial
from eigentrim.planning.plan import QueryTime

_ROUNDS = 5
_ROUND_SECONDS = 0.01
_LEAST_BATCH = 32


def time_queries(trial: Trial, queries: Floats, nprobe: int | None) -> QueryTime | None:
    """None if the store is a server. An index without lists is timed on a part, and scaled up."""
    if trial.replica is None:
        return None
    replica, ids = trial.replica
    scale = 1e6 * (1 if nprobe else trial.workload.sample.source.count / max(len(ids), 1))

    def seconds(rows: Floats) -> float:
        """The clock runs on while another process has the core, and CPU time adds threads up."""
        clock, cpu = time.perf_counter(), time.process_time()
        replica.answer(rows, DEPTH, nprobe)
        clock, cpu = time.perf_counter() - clock, time.process_time() - cpu
        return min(clock, cpu or clock) / len(rows)  # on Windows, CPU time moves in long steps

    enough = int(_ROUND_SECONDS / min(seconds(queries[:1]) for _ in range(_ROUNDS)))
    single = statistics.median(seconds(query[None]) for query in queries[: max(enough, _ROUNDS)])
    batched = min(seconds(queries[: max(enough, _LEAST_BATCH)]) for _ in range(_ROUNDS))
    return QueryTime(single=scale * single, batched=scale * batched)
