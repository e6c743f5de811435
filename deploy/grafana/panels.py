"""The few kinds of query and panel that the dashboards are made of."""

from dataclasses import dataclass

from grafana_foundation_sdk.builders import common, prometheus, stat, table, tempo, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig, DynamicConfigValue
from grafana_foundation_sdk.models.prometheus import PromQueryFormat
from grafana_foundation_sdk.models.tempo import SearchTableType

PROMETHEUS = styles.DataSourceRef(type_val="prometheus", uid="${prometheus}")
TEMPO = styles.DataSourceRef(type_val="tempo", uid="${tempo}")


RANGE, STEP = "$__range", "$__interval"
TITLES = {
    "service_name": "Service",
    "otelbridge_assistant_id": "Assistant",
    "otelbridge_run_type": "Run type",
    "otelbridge_graph_node": "Node",
    "gen_ai_tool_name": "Tool",
    "gen_ai_provider_name": "Provider",
    "gen_ai_request_model": "Model",
    "gen_ai_evaluation_name": "Key",
}


@dataclass(frozen=True)
class Metric:
    """One of deploy/collector/metrics.yaml, narrowed by the dashboard's variables."""

    name: str
    matchers: tuple[str, ...] = ('service_name=~"$service"', 'otelbridge_assistant_id=~"$assistant"')

    def where(self, matcher: str) -> Metric:
        return Metric(self.name, (*self.matchers, matcher))

    def part(self, suffix: str) -> Metric:
        return Metric(f"{self.name}_{suffix}", self.matchers)

    def __str__(self) -> str:
        return f"otelbridge_{self.name}{{{', '.join(self.matchers)}}}"

    def total(self, window: str, *by: str, longest_gap: str = "1d") -> str:
        """The exact growth. `increase()` extrapolates, and misses a series' first value, such as a tool's one error."""
        now, before = f"last_over_time({self}[{window}])", f"last_over_time({self}[{longest_gap}] offset {window})"
        return f"sum by ({', '.join(by)}) ({now} - {before} or {now})"

    def count(self, window: str, *by: str) -> str:
        return self.part("count").total(window, *by)

    def mean(self, window: str, *by: str) -> str:
        return ratio(self.part("sum").total(window, *by), self.count(window, *by))

    def quantile(self, quantile: float, window: str, *by: str) -> str:
        # Buckets are many, and counting old ones again after a gap in scraping hardly moves a quantile.
        buckets = self.part("bucket").total(window, "le", *by, longest_gap="5m")
        return f"histogram_quantile({quantile}, {buckets})"

    def error_rate(self, window: str, *by: str) -> str:
        return ratio(self.where('otelbridge_run_outcome="error"').count(window, *by), self.count(window, *by))


def ratio(part: str, whole: str) -> str:
    """0 where only the part is missing, and no value where the whole is 0."""
    return f"({part} or 0 * {whole}) / ({whole} > 0)"


def number(title: str, query: str, unit: str = "short", *, about: str = "") -> stat.Panel:
    return (
        _panel(stat.Panel(), title, about, span=4, height=4)
        .unit(unit)
        .no_value("0" if unit in ("short", "currencyUSD", "bytes") else "-")
        .color_mode(styles.BigValueColorMode.NONE)
        .graph_mode(styles.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(_promql(query, "A").instant())
    )


def lines(title: str, queries: dict[str, str], unit: str = "short", *, about: str = "") -> timeseries.Panel:
    """`queries` are by legend."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST)
    panel = (
        _panel(timeseries.Panel(), title, about, span=12, height=8)
        .unit(unit)
        .interval("1m")
        .max_data_points(120)
        .legend(legend.placement(styles.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI).sort(styles.SortOrder.DESCENDING))
    )
    for ref_id, (name, query) in zip("ABCDEFGH", queries.items(), strict=False):
        panel.with_target(_promql(query, ref_id).range().legend_format(name))
    return panel


def bars(title: str, queries: dict[str, str], unit: str = "short", *, about: str = "") -> timeseries.Panel:
    stacked = common.StackingConfig().mode(styles.StackingMode.NORMAL)
    return (
        lines(title, queries, unit, about=about)
        .draw_style(styles.GraphDrawStyle.BARS)
        .fill_opacity(80)
        .stacking(stacked)
    )


def breakdown(title: str, columns: dict[str, tuple[str, str]], *, about: str = "") -> table.Panel:
    """`columns` are a query and a unit by heading. Rows are sorted by the first."""
    names = TITLES | {f"Value #{heading}": heading for heading in columns}
    layout = {"excludeByName": {"Time": True}, "renameByName": names}
    panel = (
        _panel(table.Panel(), title, about, span=24, height=8)
        .with_transformation(DataTransformerConfig("merge", options={}))
        .with_transformation(DataTransformerConfig("organize", options=layout))
        .sort_by([common.TableSortByFieldState().display_name(next(iter(columns))).desc(True)])
    )
    for heading, (query, unit) in columns.items():
        panel.with_target(_promql(query, heading).instant().format(PromQueryFormat.TABLE))
        panel.override_by_name(heading, [DynamicConfigValue("unit", unit)])
    return panel


def spans(title: str, condition: str, *attributes: str, about: str = "") -> table.Panel:
    """Spans found in Tempo, one to a row."""
    selected = ", ".join(f"span.{attribute}" for attribute in attributes)
    query = (
        tempo.Dataquery()
        .ref_id("A")
        .query_type("traceql")
        .query(f"{{ {condition} }} | select(span:name, {selected}) with (most_recent=true)")
        .table_type(SearchTableType.SPANS)
        .limit(100)
        .spss(100)
    )
    panel = _panel(table.Panel(), title, about, span=24, height=9).datasource(TEMPO).with_target(query)
    return panel.sort_by([common.TableSortByFieldState().display_name("Start time").desc(True)])


def _panel[Panel: (stat.Panel, table.Panel, timeseries.Panel)](
    panel: Panel, title: str, about: str, *, span: int, height: int
) -> Panel:
    return panel.title(title).description(about).datasource(PROMETHEUS).span(span).height(height)


def _promql(query: str, ref_id: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ref_id).expr(query)
