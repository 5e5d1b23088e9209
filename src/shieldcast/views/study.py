"""The study's figures and its report. All are drawn from the tables that are written beside it."""

import plotly.graph_objects as go
import polars as pl

from shieldcast.attitude.networks.dataset import PRODUCT, PUBLISHED
from shieldcast.channels import GLOSSARY, label
from shieldcast.research.attitude_scores import AS_PUBLISHED, CAUSAL, Study
from shieldcast.views import page, report, study_tables, style

LINES = {
    "actual": {"color": style.INK, "width": 1.5},
    "raw": {"color": style.FAINT, "width": 1},
    "smoothed": {"color": style.COLOURS["head"], "width": 2},
    PUBLISHED: {"color": style.LIMIT, "width": 1},
    PRODUCT: {"color": style.COLOURS["tail"], "width": 1, "dash": "dot"},
    "loss": {"color": style.COLOURS["head"]},
    "azimuth_loss": {"color": style.COLOURS["tail"], "dash": "dash"},
}


def render(study: Study) -> str:
    found, simulated = study.tables, study.simulated

    def lines(
        table: pl.DataFrame, along: str, unit: str, title: str, *, wide: bool = False
    ) -> go.Figure:
        traces = [
            {
                "x": table[along].to_list(),
                "y": table[name].to_list(),
                "name": label(name),
                "line": line,
            }
            for name, line in LINES.items()
            if name in table.columns and table[name].count()
        ]
        return style.figure(
            traces,
            title=title,
            simulated=simulated,
            width=style.WIDTH // (1 if wide else 2),
            height=210 if wide else 150,
            showlegend=wide,
            xaxis=style.axis(along),
            yaxis=style.axis(unit, zeroline=False),
        )

    smoothed = found["smoothing"]["channel"][0]
    lags = found.get("jack_lags", pl.DataFrame(schema=["model", "channel", "response"]))
    return page.render(
        "study.html",
        "en",
        **{key: value for key, value in vars(study).items() if key != "tables"},
        found=found,
        layout=study_tables,
        scorings=(CAUSAL, AS_PUBLISHED),
        correlation=style.heatmap(
            found["correlation"],
            title="Pearson correlation of the inputs",
            simulated=simulated,
            colorscale="RdBu",
            zmin=-1,
            zmax=1,
        ),
        smoothing=lines(
            found["smoothing"],
            "step",
            GLOSSARY[smoothed].unit,
            f"Clipping and smoothing of {label(smoothed)}",
            wide=True,
        ),
        weights=[
            lines(found[name], "weight", "validation loss, unweighted", "Azimuth weight", wide=True)
            for name in found
            if name == "weight_search"
        ],
        predictions={
            scoring: [
                lines(part, "step", GLOSSARY[channel].unit, label(channel).capitalize())
                for (channel,), part in found["predictions"]
                .filter(scoring=scoring)
                .group_by("channel", maintain_order=True)
            ]
            for scoring in (CAUSAL, AS_PUBLISHED)
        },
        attributions={
            name: (
                dict(part.filter(by="group").select("name", "share").rows()),
                part.filter(by="additivity error")["share"].item(),
                report.importance(part, simulated),
            )
            for (name,), part in found["shap"].group_by("explained", maintain_order=True)
        },
        responses=[
            report.responses(
                dict(part.group_by("channel", maintain_order=True).agg("response").rows()),
                f"{model}: response",
                simulated,
            )
            for (model,), part in lags.group_by("model", maintain_order=True)
        ],
    )
