"""Draws the bar chart of the README."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape

from bench.measure import times
from bench.publish import DOCS

# The chart's measures, in pixels.
_WIDTH, _LEFT, _RIGHT, _TOP, _BAR, _GAP = 720, 140, 50, 70, 11, 7
_COLOURS = "#1f6fb5", "#e8902e"


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(words)}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{_BAR - 1}" fill="{colour}"/>'


def draw(
    file: str, titles: tuple[str, str], series: Sequence[str], bars: Mapping[str, Sequence[float]]
) -> None:
    """Draw a bar for each of two series beside each name, and a line where the ratio is 1."""
    step = len(series) * _BAR + _GAP
    height = _TOP + step * len(bars) + _GAP
    scale = (_WIDTH - _LEFT - _RIGHT) / max(1, *map(max, bars.values()))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" '
        f'width="{_WIDTH}" font-family="sans-serif" font-size="12" fill="#222">',
        f"<title>{escape(titles[0])}</title>",
        # A page with a dark theme would otherwise hide the text.
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(10, 20, titles[0], 'font-size="15" font-weight="bold"'),
        _text(10, 38, titles[1], 'font-size="11" fill="#666"'),
    ]
    for number, (name, colour) in enumerate(zip(series, _COLOURS, strict=True)):
        x = _LEFT + 90 * number
        parts += [_bar(x, 50, _BAR, colour), _text(x + 16, 59, name)]
    for row, (name, ratios) in enumerate(bars.items()):
        top = _TOP + row * step
        parts.append(_text(_LEFT - 8, top + _BAR + 4, name, 'text-anchor="end"'))
        for number, (ratio, colour) in enumerate(zip(ratios, _COLOURS, strict=True)):
            y, label = top + number * _BAR, _LEFT + max(ratio, 1) * scale + 4
            parts.append(_bar(_LEFT, y, ratio * scale, colour))
            parts.append(_text(label, y + _BAR - 2, times(ratio), 'font-size="10"'))
    level = f"M{_LEFT + scale:.1f} {_TOP - 4}V{height - _GAP}"
    parts += [f'<path d="{level}" stroke="#222" stroke-dasharray="3"/>', "</svg>\n"]
    (DOCS / file).write_text("\n".join(parts), encoding="utf-8")
