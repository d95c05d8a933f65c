"""Turns the scrape benchmark's JSON files into Markdown tables and an SVG chart."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

Results = dict[str, dict[str, float]]

PROGRAMS = {
    "cadvisor": "cAdvisor",
    "default": "cgstat-exporter",
    "all_held": "cgstat-exporter, all files held",
    "floor_path": "Floor, opening by path",
    "floor_held": "Floor, all files held",
}
TITLES = {"native": "Native, 1,000 empty cgroups", "guest": "Guest, 500 cgroups with processes"}
COLUMNS = {
    "cpu_ms": ("CPU a scrape, ms", ",.1f"),
    "idle_cpu_ms": ("of that, between scrapes", ",.1f"),
    "latency_ms": ("Latency, ms", ",.0f"),
    "series": ("Series", ",.0f"),
    "gzip_bytes": ("Bytes sent", ",.0f"),
    "held_files": ("Files held", ",.0f"),
    "peak_rss_mib": ("Peak RSS, MiB", ".1f"),
    "kernel_mib": ("Kernel, MiB", ".1f"),
}


def table(title: str, header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def costs(part: str, results: Results) -> str:
    def row(name: str) -> list[str]:
        figures = results[name]
        cells = (format(figures[k], f) if k in figures else "" for k, (_, f) in COLUMNS.items())
        return [PROGRAMS[name], *cells]

    header = ["Program", *(title for title, _ in COLUMNS.values())]
    return table(TITLES[part], header, (row(name) for name in PROGRAMS if name in results))


def ratios(part: str, results: Results) -> Iterator[list[str]]:
    ours, peer = [results["default"], results["all_held"]], results.get("cadvisor")

    def row(title: str, values: Iterable[float]) -> list[str]:
        return [f"{part.capitalize()}: {title}", *(f"{value:.2f}" for value in values)]

    def bytes_per_series(figures: dict[str, float]) -> float:
        return figures["gzip_bytes"] / figures["series"]

    def memory(figures: dict[str, float]) -> float:
        return figures["peak_rss_mib"] + figures["kernel_mib"]

    yield row(
        "CPU, to the held floor's", (f["cpu_ms"] / results["floor_held"]["cpu_ms"] for f in ours)
    )
    if peer:
        yield row("cAdvisor's CPU, to ours", (peer["cpu_ms"] / f["cpu_ms"] for f in ours))
        yield row(
            "bytes a series, to cAdvisor's",
            (bytes_per_series(f) / bytes_per_series(peer) for f in ours),
        )
        yield row("RSS plus kernel memory, to cAdvisor's", (memory(f) / memory(peer) for f in ours))


def concurrency(results: Results) -> str:
    keys = ("scrapes_per_second", "p50_ms", "p99_ms", "peak_rss_mib")
    header = ["Scrapers", "Scrapes a second", "p50, ms", "p99, ms", "Peak RSS, MiB"]
    rows = ([count, *(f"{figures[key]:.1f}" for key in keys)] for count, figures in results.items())
    return table("Concurrent scrapers", header, rows)


def scaling(results: Results) -> str:
    """Costs are per cgroup beyond the first, so the process's fixed cost does not flatter size."""
    (_, base), *sizes = results.items()
    scales = {"cpu_ms": 1000, "peak_rss_mib": 1024, "kernel_mib": 1024}
    rows = (
        [
            f"{int(count):,}",
            *(f"{(f[k] - base[k]) * s / (int(count) - 1):.1f}" for k, s in scales.items()),
        ]
        for count, f in sizes
    )
    return table(
        "Cost of each added cgroup", ["Cgroups", "CPU, µs", "RSS, KiB", "Kernel, KiB"], rows
    )


def chart(comparisons: dict[str, Results]) -> str:
    """Bars on a linear scale, one panel for each comparison."""
    left, width, step = 230, 420, 24
    shapes, y = [], 0
    for part, results in comparisons.items():
        y += step + 4
        shapes.append(
            f'<text x="10" y="{y}" font-weight="bold">{TITLES[part]}: CPU a scrape</text>'
        )
        longest = max(figures["cpu_ms"] for figures in results.values())
        for name in (name for name in PROGRAMS if name in results):
            y += step
            cpu = results[name]["cpu_ms"]
            length = cpu / longest * width
            colour = "#1f6feb" if name in ("default", "all_held") else "#8c959f"
            shapes += [
                f'<text x="{left - 8}" y="{y}" text-anchor="end">{PROGRAMS[name]}</text>',
                f'<rect x="{left}" y="{y - 13}" width="{length:.1f}" height="17" fill="{colour}"/>',
                f'<text x="{left + length + 6:.1f}" y="{y}">{cpu:,.0f} ms</text>',
            ]
        y += step // 2
    size = f'width="{left + width + 80}" height="{y + 4}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def main(folder: Path) -> None:
    parts: dict[str, Results] = {p.stem: json.loads(p.read_text()) for p in folder.glob("*.json")}
    comparisons = {part: parts[part] for part in TITLES if part in parts}
    tables = [costs(part, results) for part, results in comparisons.items()]
    if comparisons:
        rows = (row for part, results in comparisons.items() for row in ratios(part, results))
        tables.append(table("Ratios", ["", "Default settings", "All files held"], rows))
        (folder / "scrape-cpu.svg").write_text(chart(comparisons))
    tables += [
        draw(parts[draw.__name__]) for draw in (concurrency, scaling) if draw.__name__ in parts
    ]
    (folder / "tables.md").write_text("\n".join(tables))
    print("\n".join(tables))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
