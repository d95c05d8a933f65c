"""Draws the CPU of a scrape as bars on a linear scale, in one panel for each host."""

from collections.abc import Iterator, Mapping
from xml.sax.saxutils import escape

from launch import Outcome
from plan import EXPORTER_FLAGS, PERIOD_SECONDS, TITLES

# The tables have the rest.
PANELS = ("docker", "busy-500", "native")
LEFT, LONGEST_BAR, RIGHT, STEP = 215, 430, 150, 22
OURS, OTHERS, FAINT = "#1f6feb", "#8c959f", "#57606a"


def panel(outcome: Outcome, top: int) -> Iterator[str]:
    is_counted = outcome.part.is_counted
    unit, measure = ("M", "millions of instructions") if is_counted else ("ms", "native CPU time")
    yield (
        f'<text x="10" y="{top}" font-size="15" font-weight="bold">{outcome.part.title}</text>'
        f'<text x="{LEFT}" y="{top}" fill="{FAINT}">{measure} for each scrape, '
        f"with {PERIOD_SECONDS} s of background work</text>"
    )
    costs = {name: figures["cpu_ms"] for name, figures in outcome.results.items()}
    for row, name in enumerate(sorted(costs, key=lambda name: -costs[name]), 1):
        y, length = top + 4 + row * STEP, costs[name] / max(costs.values()) * LONGEST_BAR
        label = f"{costs[name]:,.{0 if costs[name] >= 100 else 1}f} {unit}"
        if "default" in costs and name not in (*EXPORTER_FLAGS, "floor"):
            times = costs[name] / costs["default"]
            label += f" ({times:.{0 if times >= 10 else 1}f}×)"
        colour = OURS if name in EXPORTER_FLAGS else OTHERS
        weight = ' font-weight="bold"' if name == "default" else ""
        title = escape(TITLES.get(name, name))
        yield f'<text x="{LEFT - 8}" y="{y}" text-anchor="end"{weight}>{title}</text>'
        yield f'<rect x="{LEFT}" y="{y - 13}" width="{length:.1f}" height="17" fill="{colour}"/>'
        yield f'<text x="{LEFT + length + 6:.1f}" y="{y}"{weight}>{label}</text>'


def chart(outcomes: Mapping[str, Outcome]) -> str:
    shapes: list[str] = []
    top = STEP + 4
    for outcome in (outcomes[name] for name in PANELS if name in outcomes):
        shapes += panel(outcome, top)
        top += (len(outcome.results) + 2) * STEP
    size = f'width="{LEFT + LONGEST_BAR + RIGHT}" height="{top - STEP}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
