"""A plan as one self-contained HTML page."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from rich.filesize import decimal

from eigentrim.disk import replace_text
from eigentrim.report.charts import Axis, Series, chart
from eigentrim.report.verdict import shown
from eigentrim.report.wording import describe_choice, describe_estimate

if TYPE_CHECKING:
    from eigentrim.planning.plan import Plan

_PEERS = ("quantisation alone", "prefix")


def write_report(plan: Plan, path: str | Path, command: str = "") -> None:
    """Plan with `curve=True` to have other sizes and the peers on the chart."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    pages = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined
    )
    measure = "neighbour agreement" if plan.measure == "agreement" else "nDCG@10"
    page = pages.get_template("page.html").render(
        plan=plan,
        command=command,
        measure=measure,
        verdict=plan.verdict and shown(plan.verdict, plan.measure != "agreement"),
        choice=describe_choice(plan),
        estimate=describe_estimate(plan),
        total=lambda size, each: decimal(int(plan.count * each) + size.fixed),
        quality=_quality(plan, measure),
        spectrum=_spectrum(plan),
        rrc=_rrc(plan),
    )
    replace_text(Path(path), page)


def _quality(plan: Plan, measure: str) -> str:
    best: dict[str, dict[float, float]] = {"eigentrim": {}, **{peer: {} for peer in _PEERS}}
    for tried in sorted(plan.tried, key=lambda tried: (tried.bytes, tried.score)):
        best[tried.method if tried.method in _PEERS else "eigentrim"][tried.bytes] = tried.score
    return chart(
        [Series(name, list(points), list(points.values())) for name, points in best.items()],
        Axis("code bytes a vector", log=True, mark=(plan.bytes_per_vector, "recommended")),
        Axis(measure, mark=(plan.fitted.evidence.uncompressed, "uncompressed")),
    )


def _spectrum(plan: Plan) -> str:
    evidence = plan.fitted.evidence
    values = evidence.eigenvalues[evidence.eigenvalues > 1e-5 * evidence.eigenvalues[0]]
    ranks = np.arange(1, len(values) + 1)
    kept = Series("kept", ranks[: plan.k].tolist(), values[: plan.k].tolist(), dots=False)
    dropped = Series(
        "dropped", ranks[plan.k - 1 :].tolist(), values[plan.k - 1 :].tolist(), dots=False
    )
    knee = None if evidence.knee is None else (evidence.knee, f"knee at {evidence.knee}")
    return chart(
        [kept, dropped], Axis("principal direction", mark=knee), Axis("variance", log=True)
    )


def _rrc(plan: Plan) -> tuple[str, str, float] | None:
    evidence = plan.fitted.evidence
    if (found := evidence.residuals) is None or len(at := np.flatnonzero(found.evidence)) < 2:
        return None
    values, strengths = evidence.eigenvalues[at].tolist(), found.evidence[at]
    line = strengths / np.exp(found.residual[at])
    fit = chart(
        [
            Series("directions", values, strengths.tolist(), line=False),
            Series("fit", values, line.tolist(), dots=False),
        ],
        Axis("variance", log=True),
        Axis("evidence of relevance", log=True),
    )
    weights = chart(
        [Series("RRC", (at + 1).tolist(), np.exp(found.residual[at]).tolist(), line=False)],
        Axis("principal direction"),
        Axis("weight, relative to the prior", log=True, mark=(1, "unchanged")),
    )
    return fit, weights, found.r2
