"""From what a search found to ranks, rates and tables. docs/identification.md has the definitions."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.face import best_wrong
from fastmetrics.face.far import OperatingPoint, operating_points, overall
from fastmetrics.face.fixed_side import FixedSide
from fastmetrics.face.options import IdentificationOptions
from fastmetrics.face.search import Findings, Rivals
from fastmetrics.io.arrow import make_table, take, to_arrow
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.ranking.order import stable_order
from fastmetrics.report.report import Report
from fastmetrics.report.slices import ratio, slice_table, unite


class Outcomes(NamedTuple):
    """What became of each probe. Scores are higher-is-better."""

    mated: Bools
    rank: Ints  # one past the largest K where it is beyond that, or there is no mate
    mate_score: Floats
    top_score: Floats


def identification_report(
    shards: list[Findings], probes: FixedSide, own_scores: Floats | None, options: IdentificationOptions
) -> Report:
    totals: Counter[str] = Counter()
    for shard in shards:
        totals.update(shard.counts)
    size = totals["enrolled"] + totals["others"]
    if not size:
        raise InputError("gallery: it is empty, or has no usable row. Check the input.")
    mated = np.sum([shard.mates for shard in shards], axis=0) > 0
    if not mated.any():
        raise _no_mates(shards, probes, totals["excluded"])

    depth = max(options.rank)
    mate_score = np.max([shard.best.mate_score for shard in shards], axis=0)
    wrong_score, wrong = _best_wrong(shards)
    probe, nth, order = _distinct_rivals(shards, np.where(mate_score > -np.inf, mate_score, np.inf))
    rank = np.minimum(np.bincount(probe, minlength=len(probes)), depth) + 1
    rank[mate_score == -np.inf] = depth + 1
    outcomes = Outcomes(mated, rank, mate_score, np.maximum(mate_score, wrong_score))

    fars = () if options.by_wrong_scores else options.far
    points, notes = operating_points(outcomes.top_score[~mated], fars, options.threshold, options.sign)
    figures = _figures(outcomes, np.zeros(len(probes), np.int64), points, options)
    metrics, counts = overall(figures, points, options.sign)
    if options.by_wrong_scores:
        highest = best_wrong.highest((shard.highest_wrong for shard in shards), len(shards[0].highest_wrong))
        metrics |= best_wrong.figures(highest, mate_score[mated], options.far or (), len(probes), options.sign)
        notes.append("By insightface's rule, a FAR counts wrong scores per probe, and TAR asks for no rank.")
    counts = {"gallery": size} | counts
    extras = {
        "gallery_dropped": totals["read"] - size,
        "probes_dropped": probes.rows - len(probes),
        "scores_dropped": totals["missing_scores"],
        "self_pairs_excluded": totals["excluded"],
    }
    counts |= {key: count for key, count in extras.items() if count or (options.missing == "drop" and "drop" in key)}

    tables = {
        "cmc": cmc_table(rank[mated], depth),
        "gallery_size": _by_gallery_size(outcomes, nth, order, totals, options),
        **({} if mated.all() else {"tar_far": _tar_far(outcomes, options.sign)}),
        **_probe_tables(outcomes, probes, wrong_score, wrong, options),
    }
    for column in options.by:
        values, [groups] = unite([probes.faces.keys[f"by:{column}"]], [None])
        tables[f"by_{column}"] = slice_table(column, values, _figures(outcomes, groups, points, options))
    copies = 0 if own_scores is None else int(np.count_nonzero(mate_score == own_scores))
    notes = _notes(counts, metrics, points, probes, copies, own_scores is None, options) + notes
    return Report("identification", options.defining(), metrics, counts, tables, notes)


def _no_mates(shards: list[Findings], probes: FixedSide, excluded: int) -> InputError:
    if excluded:
        return InputError("No probe is mated: once each is excluded from the gallery, none has a mate left.")
    named = probes.faces.keys["identity"].drop_null()
    example = next((shard.example for shard in shards if shard.example is not None), None)
    return InputError(
        f"No probe is mated: none has an identity that is in the gallery. A probe has "
        f"{named[0].as_py() if named else None!r} and a gallery row has {example!r}. Check the identity columns."
    )


def _best_wrong(shards: list[Findings]) -> tuple[Floats, dict[str, pa.Array]]:
    """Each probe's best wrong row over all shards, the earliest among equals: its score, and what names it."""
    scores = np.array([shard.best.wrong_score for shard in shards])
    picks = scores.argmax(axis=0) * scores.shape[1] + np.arange(scores.shape[1])
    starts = np.cumsum([0] + [shard.counts.get("read", 0) for shard in shards])
    rows = np.concatenate([shard.best.wrong_row + start for shard, start in zip(shards, starts, strict=False)])
    score = scores.reshape(-1)[picks]
    keys = {role: pa.concat_arrays([shard.wrong_keys[role] for shard in shards]) for role in ("identity", "id")}
    return score, {role: take(column, picks) for role, column in keys.items()} | {
        "row": to_arrow(rows[picks], score > -np.inf)
    }


def all_rivals(shards: list[Findings], mate_score: Floats) -> Rivals:
    """The rivals that reach each probe's mate, numbered as in one gallery."""
    if len(shards) == 1:
        return Rivals.reaching([shards[0].rivals], mate_score)
    identities, start, parts = Codebook(), 0, []
    for shard in shards:
        codes = np.append(identities.add(shard.identities), np.int32(ABSENT))
        order = np.where(shard.rivals.order < 0, -1, shard.rivals.order + start)
        parts.append(shard.rivals._replace(identity=codes[shard.rivals.identity], order=order))
        start += shard.counts["others"]
    return Rivals.reaching(parts, mate_score)


def first_of_each_identity(rivals: Rivals, rows: Ints) -> Ints:
    """Those of `rows` whose probe meets their identity for the first time."""
    meetings = (rivals.probe[rows].astype(np.int64) << 32) + rivals.identity[rows]
    order = stable_order(meetings)
    repeats = order[1:][np.diff(meetings[order]) == 0]
    first = np.ones(len(rows), bool)
    first[repeats] = rivals.identity[rows[repeats]] == ABSENT
    return rows.compress(first)


def _distinct_rivals(shards: list[Findings], mate_score: Floats) -> tuple[Ints, Ints, Ints]:
    """The wrong identities that reach each probe's mate: the probe, their count so far, and where they enter."""
    rivals = all_rivals(shards, mate_score)
    places = rivals.order.max(initial=0) + 2  # an enrolled row's is −1
    rows = first_of_each_identity(rivals, stable_order(rivals.probe * places + rivals.order))
    probe, order = rivals.probe[rows], rivals.order[rows]
    counts = np.bincount(probe)
    return probe, np.arange(1, len(probe) + 1) - np.repeat(counts.cumsum() - counts, counts), order


def _figures(
    outcomes: Outcomes, groups: Ints, points: list[OperatingPoint], options: IdentificationOptions
) -> dict[str, Array]:
    """Counts (integers) and rates (floats) for each group of probes."""
    mated, rank, mate_score, top_score = outcomes

    def count(chosen: Bools) -> Ints:
        return np.bincount(groups[chosen], minlength=groups.max() + 1)

    n_mated, n_other = count(mated), count(~mated)
    figures: dict[str, Array] = {"probes": n_mated + n_other, "mated": n_mated, "non_mated": n_other}
    figures |= {f"rank@{k}": ratio(count(rank <= k), n_mated) for k in options.rank}
    for name, cut in points:
        accepted = top_score > cut
        ibc, ibe = count(accepted & (rank == 1)), count(accepted & mated & (rank > 1))
        rejected, false_alarms = count(mated & ~accepted), count(accepted & ~mated)
        rates = {
            "tar": ratio(ibc, n_mated),
            "frr": ratio(rejected, n_mated),
            "fnir": ratio(rejected + ibe, n_mated),
            "reliability": ratio(ibc, ibc + ibe),
            **{f"rank@{k}": ratio(count((rank <= k) & (mate_score > cut)), n_mated) for k in options.rank},
            "far": ratio(false_alarms, n_other),
        }
        cells = {"ibc": ibc, "ibe": ibe, "is": rejected, "ob": false_alarms, "os": n_other - false_alarms}
        at_point = {key: rate * np.nan for key, rate in rates.items()} if np.isnan(cut) else rates | cells
        figures |= {f"{key}@{name}": value for key, value in at_point.items()}
    return figures


def cmc_table(ranks: Ints, depth: int) -> pa.Table:
    hits = np.bincount(ranks, minlength=depth + 1)[1 : depth + 1].cumsum()
    return make_table({"rank": np.arange(1, depth + 1), "hits": hits, "rate": hits / len(ranks)})


def gallery_sizes(least: int, most: int) -> Ints:
    steps = (step * 10**power for power in range(len(str(most))) for step in (1, 2, 5))
    return np.array(sorted({least, most, *(size for size in steps if least < size < most)}))


def _by_gallery_size(
    outcomes: Outcomes, nth: Ints, order: Ints, totals: Counter[str], options: IdentificationOptions
) -> pa.Table:
    """Rank-K in a gallery of every enrolled row and the first so many others."""
    least, most = totals["enrolled"], totals["enrolled"] + totals["others"]
    sizes = gallery_sizes(least, most)
    scored, mated = np.count_nonzero(outcomes.mate_score > -np.inf), outcomes.mated.sum()
    # A probe leaves the first K when its K-th rival enters.
    overtaken = np.zeros((max(options.rank) + 1, len(sizes)), np.int64)
    counted = nth < len(overtaken)
    np.add.at(overtaken, (nth[counted], np.searchsorted(sizes - least, order[counted], "right")), 1)
    rates = {f"rank@{k}": (scored - overtaken[k].cumsum()) / mated for k in options.rank}
    return make_table({"gallery_size": sizes, **rates})


def _tar_far(outcomes: Outcomes, sign: int) -> pa.Table:
    """A point at each non-mated top score, and one that accepts everything."""
    mated, rank, _, top_score = outcomes
    cuts = np.unique(np.append(top_score[~mated], -np.inf))[::-1]

    def accepted(chosen: Bools) -> Ints:
        return np.count_nonzero(chosen) - np.searchsorted(np.sort(top_score[chosen]), cuts, "right")

    right, total = accepted(rank == 1), mated.sum()
    rates = {"tar": right / total, "frr": (total - accepted(mated)) / total, "fnir": (total - right) / total}
    return make_table({"threshold": sign * cuts, "far": accepted(~mated) / (~mated).sum(), **rates})


def _probe_tables(
    outcomes: Outcomes,
    probes: FixedSide,
    wrong_score: Floats,
    wrong: dict[str, pa.Array],
    options: IdentificationOptions,
) -> dict[str, pa.Table]:
    """Every probe's outcome; and the mated ones that miss rank 1, by how far."""
    keys, (mated, rank, mate_score, _) = probes.faces.keys, outcomes
    table = make_table(
        {
            "row": probes.faces.row,
            "identity": keys["identity"],
            "rank": to_arrow(rank, rank <= max(options.rank)),
            "mate_score": to_arrow(options.sign * mate_score, mate_score > -np.inf),
            "wrong_score": to_arrow(options.sign * wrong_score, wrong_score > -np.inf),
            "wrong_identity": wrong["identity"],
            "wrong_row": wrong["row"],
            "wrong_id": wrong["id"],
            "id": keys["id"],
            "mated": mated,
        }
    )
    misses = np.flatnonzero(mated & (rank > 1))
    margins = mate_score[misses] - np.maximum(wrong_score[misses], np.finfo(float).min)
    return {"probes": table, "worst_probes": table.take(to_arrow(misses[np.argsort(margins, kind="stable")]))}


def _notes(
    counts: dict[str, int],
    metrics: dict[str, float],
    points: list[OperatingPoint],
    probes: FixedSide,
    copies: int,
    ready: bool,
    options: IdentificationOptions,
) -> list[str]:
    measure = "the given scores" if ready else "Euclidean distance" if options.sign < 0 else options.similarity
    notes = [
        f"Rank-K is the share of {counts['mated']:,} mated probes in a gallery of {counts['gallery']:,} rows, "
        f"ranked by {options.rank_by} on {measure}. Ties count against the probe."
    ]
    if points:
        notes.append(f"A probe is accepted when its top score {'>' if options.sign > 0 else '<'} the threshold.")
    notes += [
        f"reliability@{name} is undefined: no mated probe is accepted."
        for name, cut in points
        if not np.isnan(cut) and np.isnan(metrics[f"reliability@{name}"])
    ]
    remarks = {
        "probes have no identity, and count as non-mated.": probes.faces.keys["identity"].null_count,
        "probes score with a mate exactly as with themselves. Check that they are not in the gallery.": copies,
        "unusable gallery rows were dropped; a probe with no mate left counts as non-mated.": counts.get(
            "gallery_dropped"
        ),
        "unusable probes were dropped.": counts.get("probes_dropped"),
        "comparisons have no finite score, and count as no match.": counts.get("scores_dropped"),
    }
    notes += [f"{count:,} {remark}" for remark, count in remarks.items() if count]
    if options.by:
        notes.append("Slices share the overall thresholds. A rate is undefined in a slice with nothing to divide by.")
    return notes
