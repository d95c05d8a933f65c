"""The three kinds of panel, made with the builders of Grafana's foundation SDK."""

from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models.common import (
    DataSourceRef,
    LegendDisplayMode,
    LegendPlacement,
    SortOrder,
    TooltipDisplayMode,
)
from grafana_foundation_sdk.models.dashboard import (
    DataTransformerConfig,
    DynamicConfigValue,
    Threshold,
    ThresholdsMode,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = stat.Panel | table.Panel | timeseries.Panel

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
WORKLOAD = "{{workload}}{{owner}} on {{instance}}"


def query(position: int, expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ascii_uppercase[position]).expr(expression)


def chart(
    title: str, unit: str, about: str, expression: str, legend: str = WORKLOAD, host: str = ""
) -> Panel:
    """`host` is a second query, with a line for each whole host."""
    made = (
        timeseries.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .height(9)
        .unit(unit)
        .min(0)
        .legend(
            common.VizLegendOptions()
            .show_legend(True)
            .display_mode(LegendDisplayMode.LIST)
            .placement(LegendPlacement.BOTTOM)
        )
        .tooltip(
            common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI).sort(SortOrder.DESCENDING)
        )
        .with_target(query(0, expression).legend_format(legend))
    )
    if host:
        made.with_target(query(1, host).legend_format("all of {{instance}}"))
    return made


def number(title: str, unit: str, about: str, expression: str, alarm: float | None = None) -> Panel:
    steps = [Threshold(color="green")]
    if alarm is not None:
        steps.append(Threshold(color="red", value=alarm))
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .height(3)
        .unit(unit)
        .min(0)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps))
        .with_target(query(0, expression).instant())
    )


@dataclass(frozen=True)
class Column:
    """The values of a query. Without a heading, the query only chooses the rows."""

    expression: str
    heading: str = ""
    unit: str = "none"


def listing(title: str, about: str, labels: Mapping[str, str], *columns: Column) -> Panel:
    """A table of the present, sorted by its last column. `labels` gives each label its heading."""
    made = table.Panel().title(title).description(about).datasource(SOURCE).height(9)
    headings, hidden = dict(labels), {"Time": True}
    for position, column in enumerate(columns):
        rows = f"max by ({', '.join(labels)}) ({column.expression})"
        made.with_target(query(position, rows).instant().format(PromQueryFormat.TABLE))
        # Grafana names the values after their query only if there are several.
        field = f"Value #{ascii_uppercase[position]}" if len(columns) > 1 else "Value"
        if column.heading:
            headings[field] = column.heading
            made.override_by_name(column.heading, [DynamicConfigValue("unit", column.unit)])
            made.sort_by([common.TableSortByFieldState().display_name(column.heading).desc(True)])
        else:
            hidden[field] = True
    arrangement = {
        "excludeByName": hidden,
        "indexByName": {field: position for position, field in enumerate(headings)},
        "renameByName": headings,
    }
    if len(columns) > 1:
        made.with_transformation(DataTransformerConfig("merge", options={}))
    return made.with_transformation(DataTransformerConfig("organize", options=arrangement))
