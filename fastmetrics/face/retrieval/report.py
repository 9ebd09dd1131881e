"""From each probe's figures to a report. docs/retrieval.md has the definitions."""

import functools

import numpy as np

from fastmetrics.bootstrap.resampling import Plan, with_intervals
from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.engine.state import in_one_input
from fastmetrics.face.rates import cmc_table
from fastmetrics.face.replicates import mean_views, people, probe_shares
from fastmetrics.face.retrieval.figures import figures as declared_figures
from fastmetrics.face.retrieval.gallery import Gallery
from fastmetrics.face.retrieval.options import RetrievalOptions
from fastmetrics.face.retrieval.outcomes import NO_RANK, Outcomes, RetrievalState
from fastmetrics.io.arrow import make_table, to_arrow
from fastmetrics.report.evaluation_set import digest_of
from fastmetrics.report.report import Report
from fastmetrics.report.slices import ratio, slice_table


def retrieval_report(states: list[RetrievalState], gallery: Gallery, options: RetrievalOptions) -> Report:
    parts = [part for state in states for part in state.outcomes]
    if not parts:
        raise InputError("probes: there is no usable row. Check the input.")
    outcomes = Outcomes.join(parts)
    rows, slicings = in_one_input(states, [state.outcomes for state in states], options.by)
    mated = outcomes.mates > 0
    if not mated.any():
        raise InputError(
            f"No probe has a mate left. One is {outcomes.identity[0].as_py()!r}, and a gallery row "
            f"{gallery.faces.identity[0].as_py()!r}. Check identities and cameras."
        )

    depth = max(options.rank)
    tables = {
        "cmc": cmc_table(np.minimum(outcomes.rank[mated], depth + 1), depth),
        "probes": make_table(
            {
                "row": rows,
                "identity": outcomes.identity,
                "id": outcomes.id,
                "mates": outcomes.mates,
                "rank": to_arrow(outcomes.rank, mated),
                "ap": to_arrow(outcomes.ap, mated),
                "inp": to_arrow(outcomes.inp, mated),
            }
        ),
    }
    if options.top_only:
        known_rank = to_arrow(outcomes.rank, outcomes.rank < NO_RANK)
        tables["probes"] = tables["probes"].drop_columns(["rank", "ap", "inp"]).append_column("rank", known_rank)
    for column, (values, codes) in slicings.items():
        figures = {"probes": np.bincount(codes)} | _means(outcomes, codes, options)
        tables[f"by_{column}"] = slice_table(column, values, figures)

    skipped = int((~mated).sum())
    counts = {"gallery": len(gallery.faces.row), "junk": gallery.junk, "probes": len(mated), "skipped": skipped}
    if options.missing == "drop":
        counts["gallery_dropped"] = gallery.dropped
        counts["probes_dropped"] = sum(state.dropped for state in states)
    if options.missing == "miss":
        counts["gallery_failed"] = int(gallery.faces.failures.sum())
        counts["probes_failed"] = sum(state.failed for state in states)
    if options.missing != "error":
        counts["scores_dropped"] = sum(state.missing_scores for state in states)

    left_out = "junk rows, and rows of its identity and camera" if gallery.has_cameras else "junk rows"
    notes = [
        f"Each probe ranks the gallery's images without {left_out}. Ties count against it.",
        f"AP is the {options.ap_rule} sum.",
    ]
    if skipped:
        notes.append(f"{skipped:,} probes have no mate left, and are skipped.")
    metrics = {name: mean.item() for name, mean in _means(outcomes, np.zeros(len(mated), int), options).items()}
    digest = None
    if not gallery.dropped and not any(state.dropped for state in states):
        digest = digest_of([("gallery", [gallery.faces.identity]), ("probes", [outcomes.identity])])
    report = Report("retrieval", options.defining(), metrics, counts, tables, notes, evaluation_set=digest)
    if not options.bootstrap:
        return report
    units, person = people(outcomes.identity, outcomes.id, rows)
    weigh = functools.partial(mean_views, _of_probes(outcomes, options), mated, person, slicings)
    headline, values = ("map_at_r", outcomes.top["map_at_r"]) if options.top_only else ("map", outcomes.ap)
    shares = probe_shares(headline, values / mated.sum(), outcomes.identity, outcomes.id, rows)
    return with_intervals(report, Plan(units, weigh, shares=shares), declared_figures(options), options)


def _of_probes(outcomes: Outcomes, options: RetrievalOptions) -> dict[str, Array]:
    figures: dict[str, Array] = {f"rank@{k}": outcomes.rank <= k for k in options.rank}
    if not options.top_only:
        figures |= {"map": outcomes.ap, "minp": outcomes.inp, "mrr": (outcomes.rank < NO_RANK) / outcomes.rank}
    return figures | outcomes.top


def _means(outcomes: Outcomes, groups: Ints, options: RetrievalOptions) -> dict[str, Floats]:
    """Each group's mean of each figure, over its mated probes."""
    mated = outcomes.mates > 0
    sizes = np.bincount(groups, mated)
    figures = _of_probes(outcomes, options)
    return {name: ratio(np.bincount(groups, np.where(mated, values, 0)), sizes) for name, values in figures.items()}
