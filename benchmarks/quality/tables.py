"""The quality benchmark's results as Markdown, and its chart."""

import numpy as np

from benchmarks.common import markdown, write_chart
from benchmarks.quality.peers import BUDGETS
from eigentrim.evaluation.significance import p_value
from eigentrim.report.charts import Axis, Series


def _mean(row):
    return float(np.mean(row["scores"]))


def _best_peer(rows, size, lists=True):
    return max(
        (r for r in rows if r["bytes"] <= size and (lists or "IVF" not in r["index"])), key=_mean
    )


def _sizes(rows):
    return [size for size in BUDGETS if any(row["bytes"] == size for row in rows)]


def _ours(rows, labels, size):
    return next(row for row in rows if (row["labels"], row["bytes"]) == (labels, size))


def _both(results):
    return [name for name in results["budgets"] if name in results["peers"]]


def _by_bytes(results, uncompressed):
    for name in _both(results):
        peers, row = results["peers"][name], {"set": name, "uncompressed": uncompressed[name]}
        for size in _sizes(peers):
            flat, either = (_mean(_best_peer(peers, size, lists)) for lists in (False, True))
            row[f"stock {size} B"] = f"{flat:.2f}" + (f" ({either:.2f})" if either > flat else "")
        for labels in ("train", "none"):
            for size in (16, 32):
                ours, theirs = (
                    _ours(results["budgets"][name], labels, size),
                    _best_peer(peers, size),
                )
                clear = p_value(np.array(ours["scores"]), np.array(theirs["scores"])) < 0.05
                mark = (" ▲" if _mean(ours) > _mean(theirs) else " ▼") if clear else ""
                row[f"{'labels' if labels == 'train' else 'no queries'} {size} B"] = (
                    f"{_mean(ours):.2f}{mark}"
                )
        yield row


def _promises(results, uncompressed):
    for name in uncompressed:
        for row in (*results["budgets"].get(name, ()), *results["promises"].get(name, ())):
            if row["labels"] != "none":
                asked = f"--keep {row['keep']}" if "keep" in row else f"--bytes {row['bytes']}"
                yield {
                    "set": name + (" (overlapping)" if row["labels"] == "overlapping" else ""),
                    "asked": asked,
                    **{key: row[key] for key in ("chose", "stored", "estimate", "low")},
                    "test": _mean(row),
                    "kept": f"{_mean(row) / uncompressed[name]:.1%}",
                    "seconds": round(row["seconds"]),
                }


def render(results, uncompressed):
    sections = {
        "bytes": list(_by_bytes(results, uncompressed)),
        "planner": list(_promises(results, uncompressed)),
        "peers": [
            {"set": name, **{f"{r['index']}": _mean(r) for r in rows if r["index"] == "RaBitQ"}}
            | {f"best at {size} B": _best_peer(rows, size)["index"] for size in _sizes(rows)}
            for name, rows in results["peers"].items()
        ],
    }
    for part in ("auto", "thresholds", "methods", "codecs"):
        sections[part] = [
            {"set": name, **row} for name, rows in results[part].items() for row in rows
        ]
    return "\n\n".join(
        f"## {title}\n\n{markdown(rows)}" for title, rows in sections.items() if rows
    )


def draw(results, uncompressed, path):
    names = [n for n in _both(results) if len(_sizes(results["peers"][n])) == len(BUDGETS)]
    if not names:
        return

    def line(label, sizes, part, pick):
        shares = [
            [_mean(pick(results[part][n], size)) / uncompressed[n] for n in names] for size in sizes
        ]
        return Series(label, sizes, (100 * np.mean(shares, axis=1)).tolist())

    series = [
        line(
            "eigentrim with labels",
            (16, 32),
            "budgets",
            lambda rows, size: _ours(rows, "train", size),
        ),
        line(
            "eigentrim, no queries",
            (16, 32),
            "budgets",
            lambda rows, size: _ours(rows, "none", size),
        ),
        line("best stock FAISS", BUDGETS, "peers", _best_peer),
    ]
    y_axis = Axis(f"% of nDCG@10, mean of {len(names)} sets", mark=(100, "uncompressed"))
    write_chart(path, series, Axis("code bytes a vector", log=True), y_axis)
