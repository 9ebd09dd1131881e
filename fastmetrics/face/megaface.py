"""MegaFace's protocol: one trial for each ordered pair of a person's images, that one mate against the distractors."""

import numpy as np

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.face.fixed_side import FixedSide
from fastmetrics.face.identification_report import all_rivals, cmc_table, first_of_each_identity, gallery_sizes
from fastmetrics.face.options import IdentificationOptions
from fastmetrics.face.search import Findings
from fastmetrics.io.arrow import make_table, take, to_arrow
from fastmetrics.ranking.order import equal_pairs
from fastmetrics.report.report import Report
from fastmetrics.report.slices import ratio, slice_table, unite
from fastmetrics.search.exact import Pairs
from fastmetrics.search.scan import exact_scores


def _trials(probes: FixedSide, similarity: str) -> Pairs:
    person, vectors = probes.links.person, probes.faces.vectors
    probe, mate = equal_pairs(person, np.where(person < 0, -2, person))
    if len(probe) == np.count_nonzero(person >= 0):
        raise InputError("probes: MegaFace's protocol needs a person with two images or more. Check the identities.")
    return exact_scores(similarity, vectors, vectors, probe[probe != mate], mate[probe != mate])


def lowest_mates(probes: FixedSide, similarity: str) -> Floats:
    """No distractor under a probe's lowest mate can matter."""
    trials, lowest = _trials(probes, similarity), np.full(len(probes), np.inf)
    np.minimum.at(lowest, trials.probe, trials.score)
    return lowest


def report(shards: list[Findings], probes: FixedSide, options: IdentificationOptions) -> Report:
    size, depth = sum(shard.counts["others"] for shard in shards), max(options.rank)
    if not size:
        raise InputError("gallery: it is empty, or has no usable row. Check the input.")
    trials, rivals = _trials(probes, options.similarity), all_rivals(shards, np.full(len(probes), -np.inf))
    best_first = np.lexsort([-rivals.score, rivals.probe])

    def keys(probe: Ints, score: Floats) -> Floats:
        """Complex numbers sort by their real part and then their imaginary one."""
        return np.stack([probe, -score], axis=1).view(complex)[:, 0]

    def ranks(distractors: int) -> Ints:
        rows = first_of_each_identity(rivals, best_first[rivals.order[best_first] < distractors])
        reached = keys(rivals.probe[rows], rivals.score[rows]).searchsorted(keys(trials.probe, trials.score), "right")
        return np.asarray(np.minimum(reached - rivals.probe[rows].searchsorted(trials.probe), depth) + 1)

    def rates(rank: Ints, groups: Ints, count: int) -> dict[str, Floats]:
        totals = np.bincount(groups, minlength=count)
        return {f"rank@{k}": ratio(np.bincount(groups, rank <= k, count), totals) for k in options.rank}

    sizes, rank, faces = gallery_sizes(1, size), ranks(size), probes.faces
    by_size = [[np.mean(own <= k) for k in options.rank] for own in map(ranks, sizes)]
    tables = {
        "cmc": cmc_table(rank, depth),
        "gallery_size": make_table(
            {"distractors": sizes} | dict(zip(map("rank@{}".format, options.rank), np.transpose(by_size), strict=True))
        ),
        "trials": make_table(
            {
                "row": faces.row[trials.probe],
                "mate_row": faces.row[trials.row],
                "identity": take(faces.keys["identity"], trials.probe),
                "rank": to_arrow(rank, rank <= depth),
                "mate_score": options.sign * trials.score,
            }
        ),
    }
    for column in options.by:
        values, [groups] = unite([faces.keys[f"by:{column}"]], [None])
        tables[f"by_{column}"] = slice_table(column, values, rates(rank, groups[trials.probe], len(values)))
    counts = {"gallery": size, "probes": len(probes), "trials": len(rank)}
    counts |= {
        "gallery_dropped": sum(shard.counts["read"] for shard in shards) - size,
        "probes_dropped": probes.rows - len(probes),
    }
    metrics = {name: rate.item() for name, rate in rates(rank, np.zeros_like(rank), 1).items()}
    note = f"Rank-K is the share of {len(rank):,} MegaFace trials, each of one mate against {size:,} distractors."
    return Report(
        "identification", options.defining(), metrics, counts, tables, [note, "Ties count against the probe."]
    )
