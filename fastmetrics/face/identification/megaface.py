"""MegaFace's protocol: one trial for each ordered pair of a person's images, that one mate against the distractors."""

import functools

import numpy as np
import pyarrow as pa

from fastmetrics.bootstrap.resampling import Plan, with_intervals
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.face import thresholds
from fastmetrics.face.faces import Faces
from fastmetrics.face.held import NOBODY, HeldFaces, Links
from fastmetrics.face.identification.figures import figures
from fastmetrics.face.identification.options import IdentificationOptions
from fastmetrics.face.identification.outcomes import first_of_each_identity, gallery_sizes, rivals_by_probes
from fastmetrics.face.identification.state import Rivals, SearchState
from fastmetrics.face.rates import cmc_table
from fastmetrics.face.replicates import mean_views, people, probe_shares
from fastmetrics.io.arrow import make_table, take, to_arrow
from fastmetrics.io.codebook import ABSENT
from fastmetrics.ranking.order import equal_pairs
from fastmetrics.report.report import Report
from fastmetrics.report.slices import Slicing, ratio, slice_table
from fastmetrics.search.exact import Pairs
from fastmetrics.search.scan import exact_scores


def _trials(probes: Faces, links: Links, options: IdentificationOptions) -> Pairs:
    """Each probe with each other image of its person."""
    probe, mate = equal_pairs(links.person, np.where(links.person == ABSENT, NOBODY, links.person))
    is_trial = probe != mate
    if not is_trial.any():
        raise InputError("probes: MegaFace's protocol needs a person with two images or more. Check the identities.")
    trials = exact_scores(options.similarity, probes.vectors, probes.vectors, probe[is_trial], mate[is_trial])
    trials.score[probes.failures[trials.probe] | probes.failures[trials.row]] = -np.inf
    return trials


def lowest_mates(probes: Faces, links: Links, options: IdentificationOptions) -> Floats:
    """No distractor under a probe's lowest mate can matter."""
    trials = _trials(probes, links, options)
    lowest = np.full(len(probes.row), np.inf)
    np.minimum.at(lowest, trials.probe, np.where(trials.score > -np.inf, trials.score, np.inf))
    return lowest


class _Ranker:
    """The rank of each trial's mate, among the first so many distractors."""

    def __init__(self, trials: Pairs, rivals: Rivals, depth: int) -> None:
        self._trials = trials
        self._rivals = rivals
        self._depth = depth
        self._best_first = np.lexsort([-rivals.score, rivals.probe])

    def ranks(self, distractors: int) -> Ints:
        rivals, trials = self._rivals, self._trials
        present = self._best_first[rivals.order[self._best_first] < distractors]
        rows = first_of_each_identity(rivals, present)
        rival_keys = _sort_keys(rivals.probe[rows], rivals.score[rows])
        after_the_mate = rival_keys.searchsorted(_sort_keys(trials.probe, trials.score), "right")
        first_of_the_probe = rivals.probe[rows].searchsorted(trials.probe)
        ahead = np.minimum(after_the_mate - first_of_the_probe, self._depth)
        return np.asarray(np.where(trials.score > -np.inf, ahead, self._depth) + 1)


def _sort_keys(probe: Ints, score: Floats) -> Floats:
    """Keys that order by probe, and then best first: NumPy orders complex numbers by real and then imaginary part."""
    return np.stack([probe, -score], axis=1).view(complex)[:, 0]


def megaface_report(
    states: list[SearchState], probes: HeldFaces, links: Links, options: IdentificationOptions
) -> Report:
    size = sum(state.others for state in states)
    depth = max(options.rank)
    trials = _trials(probes.faces, links, options)
    no_mates = np.full(len(probes), -np.inf)
    ranker = _Ranker(trials, Rivals.reaching(rivals_by_probes(states, no_mates), no_mates), depth)
    rank = ranker.ranks(size)

    tables = {
        "cmc": cmc_table(rank, depth),
        "gallery_size": _by_gallery_size(ranker, size, options),
        "trials": make_table(
            {
                "row": probes.faces.row[trials.probe],
                "mate_row": probes.faces.row[trials.row],
                "identity": take(probes.faces.identity, trials.probe),
                "rank": to_arrow(rank, rank <= depth),
                "mate_score": options.sign * trials.score,
            }
        ),
    }
    for column, (values, codes) in probes.slicings.items():
        tables[f"by_{column}"] = slice_table(column, values, _rates(rank, codes[trials.probe], len(values), options))
    counts = {
        "gallery": size,
        "probes": len(probes),
        "trials": len(rank),
        "gallery_dropped": sum(state.dropped for state in states),
        "probes_dropped": probes.dropped,
    }
    metrics = {name: rate.item() for name, rate in _rates(rank, np.zeros_like(rank), 1, options).items()}
    notes = [
        f"Rank-K is the share of {len(rank):,} MegaFace trials, each of one mate against {size:,} distractors.",
        "Ties count against the probe.",
    ]
    if options.missing == "miss":
        counts["gallery_failed"] = sum(state.failed for state in states)
        counts["probes_failed"] = int(probes.faces.failures.sum())
    if options.far:
        verified, far_notes = _verification(states, trials, len(probes) * size, options)
        metrics |= verified
        notes += far_notes
    report = Report(
        "identification", options.defining(), metrics, counts, tables, notes, evaluation_set=probes.digest()
    )
    return (
        with_intervals(report, _plan(rank, trials.probe, probes, options), figures(options), options)
        if options.bootstrap
        else report
    )


def _verification(
    states: list[SearchState], trials: Pairs, impostors: int, options: IdentificationOptions
) -> tuple[dict[str, float], list[str]]:
    """TAR of the trials, where the impostor pairs are those of every probe with every distractor."""
    fars, kept = options.far or (), len(states[0].highest_wrong)
    wrong = thresholds.impostors_only(np.concatenate([state.highest_wrong for state in states]))
    metrics, notes = {}, thresholds.far_notes(fars, impostors, "impostor pairs")
    for far, point in zip(fars, thresholds.points_at_fars(wrong, fars, impostors, "at_most"), strict=True):
        cut = point.cut
        if thresholds.scores_needed([far], impostors, "at_most") > kept:
            cut = np.nan
            notes.append(f"Figures at {point.name} are undefined: only the {kept:,} highest wrong scores are kept.")
        metrics[f"tar@{point.name}"] = np.nan if np.isnan(cut) else float(np.mean(trials.score > cut))
        metrics[f"threshold@{point.name}"] = options.sign * cut
    return metrics, notes


def _plan(rank: Ints, probe: Ints, probes: HeldFaces, options: IdentificationOptions) -> Plan:
    """`rank` and `probe` are those of each trial."""
    faces = probes.faces
    units, person = people(faces.identity, faces.id, faces.row)
    hits = {f"rank@{k}": rank <= k for k in options.rank}
    slicings = {column: Slicing(values, codes[probe]) for column, (values, codes) in probes.slicings.items()}
    weigh = functools.partial(mean_views, hits, np.ones(len(rank), bool), person[probe], slicings)
    headline = next(iter(hits))
    of_probes = np.bincount(probe, hits[headline], len(probes)) / len(rank)
    return Plan(units, weigh, shares=probe_shares(headline, of_probes, faces.identity, faces.id, faces.row))


def _rates(rank: Ints, groups: Ints, count: int, options: IdentificationOptions) -> dict[str, Floats]:
    totals = np.bincount(groups, minlength=count)
    return {f"rank@{k}": ratio(np.bincount(groups, rank <= k, count), totals) for k in options.rank}


def _by_gallery_size(ranker: _Ranker, most: int, options: IdentificationOptions) -> pa.Table:
    sizes = gallery_sizes(1, most)
    ranks = [ranker.ranks(size) for size in sizes]
    rates = {f"rank@{k}": np.array([np.mean(rank <= k) for rank in ranks]) for k in options.rank}
    return make_table({"distractors": sizes} | rates)
