"""The headline figures as a bar chart in SVG."""

from pathlib import Path

LABELS = {
    "otelbridge": "otelbridge",
    "otelbridge_provider": "otelbridge, app's provider",
    "official": "Official (4 runs in 10)",
    "openinference": "OpenInference",
    "openllmetry": "OpenLLMetry",
    "langfuse": "Langfuse",
    "langsmith": "LangSmith, OTel mode",
}
ROW, LABEL_WIDTH, PANEL_WIDTH, LONGEST_BAR = 24, 190, 290, 220


def write_chart(figures, path):
    width, height = LABEL_WIDTH + PANEL_WIDTH * len(figures), ROW * (len(LABELS) + 2)
    shapes = [f'<rect width="{width}" height="{height}" fill="white"/>']
    for row, label in enumerate(LABELS.values(), 2):
        shapes.append(f'<text x="{LABEL_WIDTH - 10}" y="{row * ROW}" text-anchor="end">{label}</text>')
    for panel, (workload, found) in enumerate(figures.items()):
        left, most = LABEL_WIDTH + panel * PANEL_WIDTH, max(found[name]["us"] for name in LABELS)
        shapes.append(f'<text x="{left}" y="{ROW - 2}" font-weight="bold">{workload}: µs of CPU added per run</text>')
        for row, name in enumerate(LABELS, 2):
            cost, colour = found[name]["us"], "#2563eb" if name.startswith("otelbridge") else "#9ca3af"
            length = max(cost / most * LONGEST_BAR, 1)
            shapes.append(f'<rect x="{left}" y="{row * ROW - 13}" width="{length:.0f}" height="16" fill="{colour}"/>')
            shapes.append(f'<text x="{left + length + 6:.0f}" y="{row * ROW}">{cost:,.0f}</text>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" style="font: 13px sans-serif">'
    Path(path).write_text("\n".join([head, *shapes, "</svg>\n"]), encoding="utf-8")
