"""The quality benchmark's results as Markdown, and its chart."""

import numpy as np

from benchmarks.common import markdown, write_chart
from benchmarks.quality.defaults import SIZES
from benchmarks.quality.stock import BUDGETS
from eigentrim.evaluation.significance import p_value
from eigentrim.report.charts import Axis, Series

_PEERS = ("stock", "grids")


def _mean(row):
    return float(np.mean(row["scores"]))


def _best(results, name, size, parts=_PEERS):
    rows = (row for part in parts for row in results[part].get(name, ()))
    return max((row for row in rows if row["bytes"] <= size), key=_mean, default=None)


def _peers(results, uncompressed):
    for name, score in uncompressed.items():
        row = {"set": name, "uncompressed": score}
        for part in _PEERS:
            for size in BUDGETS:
                if best := _best(results, name, size, [part]):
                    row[f"{part} {size} B"] = f"{_mean(best):.2f} ({best['index']})"
        yield row


def _ours(results):
    for name, rows in results["budgets"].items():
        row = {"set": name}
        for ours in rows:
            theirs, mark = _best(results, name, ours["bytes"]), ""
            if theirs and p_value(np.array(ours["scores"]), np.array(theirs["scores"])) < 0.05:
                mark = " ▲" if _mean(ours) > _mean(theirs) else " ▼"
            row[f"{ours['given']}, {ours['bytes']} B"] = f"{_mean(ours):.2f}{mark}"
        yield row


def _promises(results, uncompressed):
    for name in uncompressed:
        for row in (*results["budgets"].get(name, ()), *results["promises"].get(name, ())):
            if "labels" in row["given"]:
                asked = f"--keep {row['keep']}" if "keep" in row else f"--bytes {row['bytes']}"
                yield {
                    "set": name + (" (overlapping)" if "overlapping" in row["given"] else ""),
                    "asked": asked,
                    **{key: row[key] for key in ("chose", "stored", "estimate", "low")},
                    "test": _mean(row),
                    "kept": f"{_mean(row) / uncompressed[name]:.1%}",
                    "CPU s": round(row["seconds"]),
                }


def render(results, uncompressed):
    sections = {
        "peers": list(_peers(results, uncompressed)),
        "bytes": list(_ours(results)),
        "planner": list(_promises(results, uncompressed)),
    }
    for part in ("auto", "thresholds", "methods", "codecs"):
        sections[part] = [
            {"set": name, **row} for name, rows in results[part].items() for row in rows
        ]
    return "\n\n".join(
        f"## {title}\n\n{markdown(rows)}" for title, rows in sections.items() if rows
    )


def draw(results, uncompressed, path):
    names = [name for name in results["budgets"] if all(name in results[p] for p in _PEERS)]
    if not names:
        return

    def line(label, sizes, pick):
        shares = [[_mean(pick(n, size)) / uncompressed[n] for n in names] for size in sizes]
        return Series(label, sizes, (100 * np.mean(shares, axis=1)).tolist())

    def ours(given):
        return lambda name, size: next(
            row for row in results["budgets"][name] if (row["given"], row["bytes"]) == (given, size)
        )

    series = [line(f"eigentrim, {given}", sizes, ours(given)) for given, sizes in SIZES.items()]
    series.append(line("best peer", BUDGETS, lambda name, size: _best(results, name, size)))
    y_axis = Axis(f"% of nDCG@10, mean of {len(names)} sets", mark=(100, "uncompressed"))
    write_chart(path, series, Axis("code bytes a vector", log=True), y_axis)
