"""Turns the scrape benchmark's JSON files into Markdown tables and a chart."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from chart import chart
from launch import Outcome
from plan import COMPARISONS, PARTS, TITLES, Figures, Results

# A figure's heading and format. {unit} is that of CPU.
COLUMNS = {
    "cpu_ms": ("CPU per scrape, {unit}", ",.1f"),
    "idle_cpu_ms": ("Of that, between scrapes", ",.1f"),
    "daemons_cpu_ms": ("Docker's daemons meanwhile", ",.0f"),
    "latency_ms": ("Latency, ms", ",.0f"),
    "series": ("Series", ",.0f"),
    "bytes": ("Bytes sent", ",.0f"),
    "held_files": ("Files kept open", ",.0f"),
    "peak_rss_mib": ("Peak RSS, MiB", ".1f"),
    "kernel_mib": ("Kernel memory, MiB", ".1f"),
    "scrapes": ("Scrapes averaged", ".0f"),
}


def cpu(figures: Figures) -> float:
    return figures["cpu_ms"]


def series(figures: Figures) -> float:
    return figures["series"]


def bytes_per_series(figures: Figures) -> float:
    return figures["bytes"] / figures["series"]


def memory(figures: Figures) -> float:
    return figures["peak_rss_mib"] + figures["kernel_mib"]


@dataclass(frozen=True)
class Ratio:
    title: str
    quantity: Callable[[Figures], float]
    above: str
    below: str

    def cell(self, results: Results) -> str:
        """Empty if either side was not measured."""
        try:
            value = self.quantity(results[self.above]) / self.quantity(results[self.below])
        except KeyError:
            return ""
        return f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def ratios(peers: Iterable[str]) -> list[Ratio]:
    plain, tuned = "cadvisor", "cadvisor-tuned"
    return [
        Ratio("CPU: default cAdvisor ÷ cgstat", cpu, plain, "default"),
        Ratio("CPU: tuned cAdvisor ÷ cgstat", cpu, tuned, "default"),
        *(Ratio(f"CPU: {peer} ÷ cgstat", cpu, peer, "default") for peer in peers),
        Ratio("CPU: cgstat ÷ only reading the files", cpu, "default", "floor"),
        Ratio("CPU: default cAdvisor ÷ cgstat with peaks", cpu, plain, "peaks"),
        Ratio("CPU: tuned cAdvisor ÷ cgstat with peaks", cpu, tuned, "peaks"),
        Ratio("CPU: tuned cAdvisor ÷ lean cgstat", cpu, tuned, "lean"),
        Ratio("Series: lean cgstat ÷ cgstat", series, "lean", "default"),
        Ratio("Series: cgstat ÷ tuned cAdvisor", series, "default", tuned),
        Ratio(
            "Compressed bytes per series: cgstat ÷ tuned cAdvisor",
            bytes_per_series,
            "default",
            tuned,
        ),
        Ratio("RSS plus kernel memory: cgstat ÷ default cAdvisor", memory, "default", plain),
        Ratio("RSS plus kernel memory: cgstat ÷ tuned cAdvisor", memory, "default", tuned),
    ]


def table(title: str, header: list[str], rows: Iterable[list[str]], note: str = "") -> str:
    lines = [header, ["---"] * len(header), *rows]
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return "\n\n".join(filter(None, [f"## {title}", note, body]))


def heading(outcome: Outcome) -> str:
    return outcome.part.title if outcome.part.is_counted else f"Native: {outcome.part.title}"


def ratio_table(outcomes: list[Outcome]) -> str:
    peers = dict.fromkeys(name for it in outcomes for name in it.results if name not in TITLES)
    rows = ([ratio.title, *(ratio.cell(it.results) for it in outcomes)] for ratio in ratios(peers))
    note = "CPU is in instructions, but in time where a column says native."
    return table("Ratios", ["", *map(heading, outcomes)], (r for r in rows if any(r[1:])), note)


def cost_table(outcome: Outcome) -> str:
    is_counted, results = outcome.part.is_counted, outcome.results
    keys = [key for key in COLUMNS if any(key in figures for figures in results.values())]
    if is_counted:
        keys.remove("latency_ms")  # A counting guest's clock does not tell the time.
    unit = "M instructions" if is_counted else "ms"

    def row(name: str) -> list[str]:
        figures = results[name]
        cells = (format(figures[key], COLUMNS[key][1]) if key in figures else "" for key in keys)
        return [TITLES.get(name, name), *cells]

    header = ["Program", *(COLUMNS[key][0].format(unit=unit) for key in keys)]
    by_cost = sorted(results, key=lambda name: -cpu(results[name]))
    return table(heading(outcome), header, map(row, by_cost), f"Linux {outcome.kernel}.")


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


def tables(outcomes: Mapping[str, Outcome]) -> str:
    comparisons = [outcomes[name] for name in COMPARISONS if name in outcomes]
    found = [ratio_table(comparisons), *map(cost_table, comparisons)] if comparisons else []
    for name, draw in (("concurrency", concurrency), ("scaling", scaling)):
        if name in outcomes:
            found.append(draw(outcomes[name].results))
    return "\n".join(found)


def write(folder: Path) -> str:
    """Writes tables.md and scrape-cpu.svg from the parts in the folder, and returns the tables."""
    files = {name: folder / f"{name}.json" for name in PARTS}
    outcomes = {name: Outcome.load(file) for name, file in files.items() if file.exists()}
    text = tables(outcomes)
    (folder / "tables.md").write_text(text)
    (folder / "scrape-cpu.svg").write_text(chart(outcomes))
    return text
