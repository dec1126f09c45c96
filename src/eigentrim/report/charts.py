"""Line and scatter charts as inline SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape

WIDTH, HEIGHT = 640, 340
_LEFT, _RIGHT, _TOP, _BOTTOM = 68, 620, 40, 290
_LETTER = 7.5
"""A generous width for one character."""
_COLOURS = ("#0b63c5", "#c25e00", "#6b7280", "#1a7f4b", "#8b46b5", "#b42318")


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    line: bool = True
    dots: bool = True


@dataclass(frozen=True)
class Axis:
    title: str
    log: bool = False
    mark: tuple[float, str] | None = None
    """A value to draw a dashed line at, and its caption."""


def chart(series: Sequence[Series], x_axis: Axis, y_axis: Axis) -> str:
    shown = [(one, colour) for one, colour in zip(series, _COLOURS, strict=False) if one.x]
    x_of, x_ticks = _scale([x for one, _ in shown for x in one.x], x_axis, _LEFT, _RIGHT)
    y_of, y_ticks = _scale([y for one, _ in shown for y in one.y], y_axis, _BOTTOM, _TOP)
    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>']
    x_ticks = _apart(x_ticks, x_of, lambda tick: _LETTER * len(_number(tick)) + 10)
    for tick in _apart(y_ticks, y_of, lambda _: 18):
        parts += [
            _line(_LEFT, y_of(tick), _RIGHT, y_of(tick)),
            _text(_LEFT - 8, y_of(tick) + 4, _number(tick), "end"),
        ]
    parts += [_text(x_of(tick), _BOTTOM + 18, _number(tick)) for tick in x_ticks]
    parts.append(_text((_LEFT + _RIGHT) / 2, HEIGHT - 10, x_axis.title))
    parts.append(f'<g transform="rotate(-90)">{_text(-(_TOP + _BOTTOM) / 2, 14, y_axis.title)}</g>')
    legend = float(_LEFT)
    for one, colour in shown:
        points = [(round(x_of(x), 1), round(y_of(y), 1)) for x, y in zip(one.x, one.y, strict=True)]
        if one.line:
            path = " ".join(f"{x},{y}" for x, y in points)
            parts.append(
                f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>'
            )
        radius = 3.5 if one.line else 2
        parts += [
            f'<circle cx="{x}" cy="{y}" r="{radius}" fill="{colour}"/>'
            for x, y in points
            if one.dots
        ]
        parts.append(
            f'<circle cx="{legend}" cy="16" r="5" fill="{colour}"/>'
            + _text(legend + 10, 20, one.name, "start")
        )
        legend += 34 + _LETTER * len(one.name)
    if x_axis.mark:
        x = x_of(x_axis.mark[0])
        late = x + 6 + _LETTER * len(x_axis.mark[1]) > _RIGHT
        parts += [
            _line(x, _TOP, x, _BOTTOM, dashed=True),
            _text(x + (-6 if late else 6), _BOTTOM - 6, x_axis.mark[1], "end" if late else "start"),
        ]
    if y_axis.mark:
        y = y_of(y_axis.mark[0])
        parts += [
            _line(_LEFT, y, _RIGHT, y, dashed=True),
            _text(_LEFT + 4, y - 6, y_axis.mark[1], "start"),
        ]
    label = escape(f"{y_axis.title} against {x_axis.title}")
    return (
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{label}" '
        f'font-family="system-ui, sans-serif" font-size="13">{"".join(parts)}</svg>'
    )


def _scale(
    values: list[float], axis: Axis, start: float, end: float
) -> tuple[Callable[[float], float], list[float]]:
    """The map from a value to its pixel, and round values to label."""
    warp: Callable[[float], float] = math.log10 if axis.log else float
    warped = [warp(value) for value in (*values, *(axis.mark[:1] if axis.mark else ()))] or [0]
    margin = 0.05 * (max(warped) - min(warped)) or 0.1
    low, high = min(warped) - margin, max(warped) + margin
    if axis.log:
        steps = (1,) if high - low > 3 else (1, 2, 5)
        ticks = [
            s * 10.0**power for power in range(math.floor(low), math.ceil(high) + 1) for s in steps
        ]
        if len(distinct := sorted(set(values))) <= 8 and all(
            float(v).is_integer() for v in distinct
        ):
            ticks = distinct
    else:
        power = 10 ** math.floor(math.log10((high - low) / 6))
        step = next(s * power for s in (1, 2, 5, 10) if s * power >= (high - low) / 6)
        ticks = [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
    return (
        lambda value: start + (warp(value) - low) / (high - low) * (end - start),
        [tick for tick in ticks if low <= warp(tick) <= high],
    )


def _apart(
    ticks: list[float], pixel: Callable[[float], float], room: Callable[[float], float]
) -> list[float]:
    """Those of the ticks whose labels do not touch the one before."""
    kept = ticks[:1]
    for tick in ticks[1:]:
        if abs(pixel(tick) - pixel(kept[-1])) >= (room(tick) + room(kept[-1])) / 2:
            kept.append(tick)
    return kept


def _number(tick: float) -> str:
    return f"{tick:,.0f}" if abs(tick) >= 1000 else f"{tick:g}"


def _line(x1: float, y1: float, x2: float, y2: float, dashed: bool = False) -> str:
    style = 'stroke="#374151" stroke-dasharray="5 4"' if dashed else 'stroke="#e5e7eb"'
    return f'<line x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}" {style}/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return (
        f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="#374151" stroke="#fff" '
        f'stroke-width="4" paint-order="stroke">{escape(text)}</text>'
    )
