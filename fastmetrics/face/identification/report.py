"""From each probe's outcome to rates and tables. docs/identification.md has the definitions."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.bootstrap.resampling import with_intervals
from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.engine.state import first_rows
from fastmetrics.face import thresholds
from fastmetrics.face.held import HeldFaces
from fastmetrics.face.identification.figures import figures as declared_figures
from fastmetrics.face.identification.options import IdentificationOptions
from fastmetrics.face.identification.outcomes import Outcomes, gallery_sizes, outcomes_of
from fastmetrics.face.identification.rates import Rates
from fastmetrics.face.identification.replicates import identification_plan
from fastmetrics.face.identification.state import SearchState
from fastmetrics.face.rates import cmc_table, named_at
from fastmetrics.face.thresholds import OperatingPoint
from fastmetrics.io.arrow import make_table, take, to_arrow
from fastmetrics.report.report import Report
from fastmetrics.report.slices import slice_table
from fastmetrics.search.scan import exact_scores


def identification_report(states: list[SearchState], probes: HeldFaces, options: IdentificationOptions) -> Report:
    outcomes = outcomes_of(states, max(options.rank), probes.faces.failures)
    mated = outcomes.mated
    if not mated.any():
        raise _no_mates(states, probes)

    points, far_notes = _operating_points(outcomes, options)
    figures = _figures(outcomes, np.zeros(len(probes), np.int64), points, options)
    metrics, counts = thresholds.overall(figures, points, options.sign)
    if options.by_wrong_scores:
        metrics |= _by_wrong_scores(states, outcomes, options)
        far_notes.append("By insightface's rule, a FAR counts wrong scores per probe, and TAR asks for no rank.")
    counts = {"gallery": sum(state.kept for state in states)} | counts | _left_out(states, probes, options)

    tables = {
        "cmc": cmc_table(outcomes.rank[mated], max(options.rank)),
        "gallery_size": _by_gallery_size(outcomes, states, options),
    }
    if not mated.all():
        tables["tar_far"] = _tar_far(outcomes, options.sign)
    tables |= _probe_tables(outcomes, probes, _best_wrong(states), options)
    for column, (values, codes) in probes.slicings.items():
        tables[f"by_{column}"] = slice_table(column, values, _figures(outcomes, codes, points, options))
    notes = _notes(counts, metrics, points, outcomes, probes, options) + far_notes
    report = Report(
        "identification", options.defining(), metrics, counts, tables, notes, evaluation_set=probes.digest()
    )
    if not options.bootstrap:
        return report
    return with_intervals(
        report, identification_plan(outcomes, probes, points, options), declared_figures(options), options
    )


def _no_mates(states: list[SearchState], probes: HeldFaces) -> InputError:
    if any(state.self_pairs for state in states):
        return InputError("No probe is mated: once each is excluded from the gallery, none has a mate left.")
    named = probes.faces.identity.drop_null()
    example = next((state.example for state in states if state.example is not None), None)
    return InputError(
        f"No probe is mated: none has an identity that is in the gallery. A probe has "
        f"{named[0].as_py() if named else None!r} and a gallery row has {example!r}. Check the identity columns."
    )


def _operating_points(outcomes: Outcomes, options: IdentificationOptions) -> tuple[list[OperatingPoint], list[str]]:
    """The cut at each FAR of the non-mated probes and at each given threshold, and notes on those that fail."""
    scores = outcomes.top_score[~outcomes.mated]
    count = len(scores)
    fars = thresholds.resolvable(count) if options.far is None else list(options.far)
    if options.by_wrong_scores:
        fars = []
    points = thresholds.points_at_fars(thresholds.impostors_only(scores), fars, count, "at_most")
    notes = thresholds.far_notes(fars, count, "non-mated probes")
    if options.far is None and 0 < count < 10:
        notes.append(f"{count} non-mated probes resolve no FAR of 0.1 or less. Set `far` or `threshold`.")
    if options.threshold and not count:
        notes.append("FAR is undefined: there is no non-mated probe.")
    return points + thresholds.points_at_thresholds(options.threshold, options.sign), notes


def _by_wrong_scores(states: list[SearchState], outcomes: Outcomes, options: IdentificationOptions) -> dict[str, float]:
    """As insightface's 1:N scripts have it: a FAR counts the wrong scores of any probe and row, against the probes."""
    wrong = thresholds.impostors_only(np.concatenate([state.highest_wrong for state in states]))
    metrics = {}
    for point in thresholds.points_at_fars(wrong, options.far or (), len(outcomes.mated), "insightface"):
        metrics[f"tar@{point.name}"] = float(np.mean(outcomes.mate_score[outcomes.mated] > point.cut))
        metrics[f"threshold@{point.name}"] = options.sign * point.cut
    return metrics


def _left_out(states: list[SearchState], probes: HeldFaces, options: IdentificationOptions) -> dict[str, int]:
    counts = {}
    if options.missing == "drop":
        counts["gallery_dropped"] = sum(state.dropped for state in states)
        counts["probes_dropped"] = probes.dropped
    if options.missing == "miss":
        counts["gallery_failed"] = sum(state.failed for state in states)
        counts["probes_failed"] = int(probes.faces.failures.sum())
    if options.missing != "error":
        counts["scores_dropped"] = sum(state.missing_scores for state in states)
    if self_pairs := sum(state.self_pairs for state in states):
        counts["self_pairs_excluded"] = self_pairs
    return counts


class _BestWrong(NamedTuple):
    """What names each probe's best wrong row."""

    identity: pa.Array
    row: Ints
    id: pa.Array


def _best_wrong(states: list[SearchState]) -> _BestWrong:
    """Over all shards, the earliest among equals."""
    scores = np.array([state.best.wrong_score for state in states])
    probes = scores.shape[1]
    picks = scores.argmax(axis=0) * probes + np.arange(probes)
    rows = [state.best.wrong_row + start for state, start in zip(states, first_rows(states), strict=True)]
    return _BestWrong(
        take(pa.concat_arrays([state.wrong_identity for state in states]), picks),
        np.concatenate(rows)[picks],
        take(pa.concat_arrays([state.wrong_id for state in states]), picks),
    )


def _figures(
    outcomes: Outcomes, groups: Ints, points: list[OperatingPoint], options: IdentificationOptions
) -> dict[str, Array]:
    """Counts (integers) and rates (floats) for each group of probes."""

    def count(chosen: Bools) -> Ints:
        return np.bincount(groups[chosen], minlength=groups.max() + 1)

    rates = Rates(outcomes, count, options.rank)
    figures: dict[str, Array] = {
        "probes": rates.mated + rates.non_mated,
        "mated": rates.mated,
        "non_mated": rates.non_mated,
    }
    figures |= rates.closed_set()
    for point in points:
        figures |= named_at(point, *rates.open_set(point.cut))
    return figures


def _by_gallery_size(outcomes: Outcomes, states: list[SearchState], options: IdentificationOptions) -> pa.Table:
    """Rank-K in a gallery of every enrolled row and the first so many others."""
    enrolled = sum(state.enrolled for state in states)
    sizes = gallery_sizes(enrolled, sum(state.kept - state.failed for state in states))
    # A probe leaves the first K when its K-th rival enters.
    nth, order = outcomes.overtakings
    overtaken = np.zeros((max(options.rank) + 1, len(sizes)), np.int64)
    first_size_with_it = np.searchsorted(sizes - enrolled, order, "right")
    np.add.at(overtaken, (nth, first_size_with_it), 1)
    scored = np.count_nonzero(outcomes.mate_score > -np.inf)
    rates = {f"rank@{k}": (scored - overtaken[k].cumsum()) / outcomes.mated.sum() for k in options.rank}
    return make_table({"gallery_size": sizes, **rates})


def _tar_far(outcomes: Outcomes, sign: int) -> pa.Table:
    """A point at each non-mated top score, and one that accepts everything."""
    mated, top_score = outcomes.mated, outcomes.top_score
    cuts = np.unique(np.append(top_score[~mated], -np.inf))[::-1]

    def accepted(chosen: Bools) -> Ints:
        return np.count_nonzero(chosen) - np.searchsorted(np.sort(top_score[chosen]), cuts, "right")

    identified = accepted(outcomes.rank == 1)
    total = mated.sum()
    rates = {"tar": identified / total, "frr": (total - accepted(mated)) / total, "fnir": (total - identified) / total}
    return make_table({"threshold": sign * cuts, "far": accepted(~mated) / (~mated).sum(), **rates})


def _probe_tables(
    outcomes: Outcomes, probes: HeldFaces, wrong: _BestWrong, options: IdentificationOptions
) -> dict[str, pa.Table]:
    """Every probe's outcome; and the mated ones that miss rank 1, by how far."""
    rank, mate_score, wrong_score = outcomes.rank, outcomes.mate_score, outcomes.wrong_score
    named = np.where(wrong_score > -np.inf, np.arange(len(probes)), -1)
    table = make_table(
        {
            "row": probes.faces.row,
            "identity": probes.faces.identity,
            "rank": to_arrow(rank, rank <= max(options.rank)),
            "mate_score": to_arrow(options.sign * mate_score, mate_score > -np.inf),
            "wrong_score": to_arrow(options.sign * wrong_score, wrong_score > -np.inf),
            "wrong_identity": take(wrong.identity, named),
            "wrong_row": to_arrow(wrong.row, wrong_score > -np.inf),
            "wrong_id": take(wrong.id, named),
            "id": probes.faces.id,
            "mated": outcomes.mated,
        }
    )
    misses = np.flatnonzero(outcomes.mated & (rank > 1))
    margins = mate_score[misses] - np.maximum(wrong_score[misses], np.finfo(float).min)
    return {"probes": table, "worst_probes": table.take(to_arrow(misses[np.argsort(margins, kind="stable")]))}


def _notes(
    counts: dict[str, int],
    metrics: dict[str, float],
    points: list[OperatingPoint],
    outcomes: Outcomes,
    probes: HeldFaces,
    options: IdentificationOptions,
) -> list[str]:
    measure = "the given scores"
    copies = 0
    if probes.faces.width:
        measure = f"{options.similarity.capitalize()} distance" if options.sign < 0 else options.similarity
        vectors, every = probes.faces.vectors, np.arange(len(probes))
        self_scores = exact_scores(options.similarity, vectors, vectors, every, every).score
        copies = int(np.count_nonzero(outcomes.mate_score == self_scores))
    notes = [
        f"Rank-K is the share of {counts['mated']:,} mated probes in a gallery of {counts['gallery']:,} rows, "
        f"ranked by {options.rank_by} on {measure}. Ties count against the probe."
    ]
    if points:
        notes.append(f"A probe is accepted when its top score {'>' if options.sign > 0 else '<'} the threshold.")
    notes += [
        f"reliability@{point.name} is undefined: no mated probe is accepted."
        for point in points
        if not np.isnan(point.cut) and np.isnan(metrics[f"reliability@{point.name}"])
    ]
    remarks = [
        (probes.faces.identity.null_count, "probes have no identity, and count as non-mated."),
        (copies, "probes score with a mate exactly as with themselves. Check that they are not in the gallery."),
        (
            counts.get("gallery_dropped"),
            "unusable gallery rows were dropped; a probe with no mate left counts as non-mated.",
        ),
        (counts.get("probes_dropped"), "unusable probes were dropped. With missing='miss' they count as misses."),
        (counts.get("gallery_failed"), "gallery rows have no usable embedding, and match nothing."),
        (counts.get("probes_failed"), "probes have no usable embedding, and match nothing."),
        (counts.get("scores_dropped"), "comparisons have no finite score, and count as no match."),
    ]
    notes += [f"{count:,} {remark}" for count, remark in remarks if count]
    if options.by:
        notes.append("Slices share the overall thresholds. A rate is undefined in a slice with nothing to divide by.")
    return notes
