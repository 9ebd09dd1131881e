"""Every task through every door at three sizes. The peer gets the same table or file, and batches joined."""

import functools
import json
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import fastmetrics as fm
from bench import baselines
from bench.conftest import ROWS, best_time, command, in_a_process
from bench.people import people
from bench.test_detection import write_job
from bench.test_temporal import job as segments
from fastmetrics.tasks import TASKS


class Job(NamedTuple):
    fixed: tuple  # what the evaluator's constructor takes
    rows: dict
    figure: str
    peer: object
    options: dict = {}  # noqa: RUF012


def faces(identities, seed):
    return {"identity": np.char.add("person ", identities.astype(str)), "embedding": people(identities, 128, 2, seed)}


def make(task, size, folder):
    random, rows = np.random.default_rng(7), np.arange(size)
    labels, noise = random.random(size) < 0.2, random.normal(size=size)
    match task.split():
        case [name, "sliced"]:
            job, sites = make(name, size, folder), np.char.add("site ", random.integers(1000, size=size).astype(str))
            peer, figure = getattr(baselines, f"{job.peer.__name__}_by_site"), f"{job.figure}[site=site 0]"
            return Job((), job.rows | {"site": sites}, figure, peer, job.options | {"by": "site"})
        case ["classification", *kind]:
            scores = 1 / (1 + np.exp(noise - labels))
            scores = {"sorted": np.sort(scores), "constant": np.full(size, 0.5)}.get("".join(kind), scores)
            return Job((), {"label": labels, "score": scores}, "auc", baselines.scors_auc)
        case ["verification"]:
            pairs = {"label": labels, "score": noise + 3 * labels}
            return Job((), pairs, "tar@far=0.01", baselines.sklearn_tar, {"far": 0.01})
        case ["quality"]:
            opinions = {"mos": np.tanh(noise + random.normal(size=size) / 2).round(2), "prediction": noise}
            return Job((), opinions, "krocc", baselines.scipy_krocc, {"mapping": "none"})
        case ["identification"]:
            return Job((faces(np.arange(1000), 1),), faces(rows, 2), "rank@1", baselines.faiss_rank_1)
        case ["retrieval"]:
            inputs = (faces(np.arange(10_000) % 500, 1),), faces(rows % 500, 2)
            return Job(*inputs, "probes", baselines.product_and_argsort)
        case ["all-pairs"]:
            return Job((), faces(rows // 5, 1), "tar@far=0.0001", baselines.numpy_all_pairs_tar, {"far": 1e-4})
        case ["detection"]:
            write_job(folder, size // 100)
            found = pl.read_json(folder / "results.json")
            boxes = dict(zip("xywh", np.array(found["bbox"].to_list()).T.copy(), strict=True))
            boxes |= baselines.columns(found.drop("bbox"))
            return Job((str(folder / "truth.json"),), boxes, "map", baselines.ultrafast_map)
    truth, found = segments(videos=size // 100)
    if task == "proposals":
        return Job((truth,), found, "auc", baselines.numpy_auc)
    return Job((truth,), found, "map", baselines.numpy_map)


def measured(function):
    """The result and the best time."""
    result, first = best_time(function, 0.1)
    return result, min(first, best_time(function, 0.1)[1]) if first < 1 else first  # the first may compile


SIZES = {
    "identification": (1000, 20_000, 200_000),
    "all-pairs": (300, 3000, 30_000),
    "retrieval": (100, 1000, 10_000),
    "verification": (6000, 200_000, 2_000_000),
    "classification": (1000, 200_000, 2_000_000),
    "classification sorted": (2_000_000,),
    "classification constant": (2_000_000,),
    "classification sliced": (2_000_000,),
    "detection": (2000, 100_000, 1_000_000),
    "temporal": (2000, 50_000, 500_000),
    "proposals": (2000, 50_000, 500_000),
    "quality": (1000, 100_000, 1_000_000),
    "quality sliced": (1_000_000,),
}


@pytest.mark.parametrize(("name", "size"), [(name, size) for name, sizes in SIZES.items() for size in sizes])
def test_doors(benchmark, tmp_path, name, size):
    job, task = make(name, size, tmp_path), TASKS[name.split()[0]]
    frame, parquet, csv = pl.DataFrame(job.rows), str(tmp_path / "rows.parquet"), str(tmp_path / "rows.csv")
    flat = frame
    if "embedding" in job.rows:
        flat = frame.with_columns(pl.col("embedding").arr.to_struct([f"embedding_{i}" for i in range(128)]))
        flat = flat.unnest("embedding")
    frame.write_parquet(parquet)
    flat.write_csv(csv)
    batches = [{key: column[i : i + 32] for key, column in job.rows.items()} for i in range(0, size, 32)]

    def ours(*sources):
        evaluator = getattr(fm, task.evaluator)(*job.fixed, **job.options)
        for source in sources:
            evaluator.update(iter(source) if isinstance(source, list) else source)
        return evaluator.compute()[job.figure]

    def theirs(*sources):
        sources = sources[0] if isinstance(sources[0], list) else sources
        joined = {key: np.concatenate([own[key] for own in sources]) for key in job.rows} if sources[1:] else None
        return job.peer(*job.fixed, joined or baselines.columns(sources[0]))

    ours(job.rows)
    expected, cells = benchmark.pedantic(ours, [job.rows], rounds=1), []
    doors = [[job.rows], [frame.to_arrow()], [flat.to_pandas()], [frame], [parquet], [csv], [batches], batches]
    sides = [[measured(functools.partial(side, *sources)) for side in (ours, theirs)] for sources in doors]
    for (own, seconds, *_), (other, peer_seconds, *_) in [*sides, processes(job, name, parquet)]:
        assert [own, other] == pytest.approx([expected] * 2, abs=1e-6)
        cells.append(f"{peer_seconds / seconds:.2g}×")
    ROWS.append([f"{name}, {size:,}", f"{sides[0][0][1]:.2g} s", *cells])


def processes(job, name, parquet):
    """The command line, and the peer as a script, from Parquet."""
    inputs = [own if isinstance(own, str) else f"{parquet}.fixed.parquet" for own in job.fixed]
    for own, path in zip(job.fixed, inputs, strict=True):
        if own is not path:
            pl.DataFrame(own).write_parquet(path)
    read = [repr(path) if path.endswith(".json") else f"columns({path!r})" for path in [*inputs, parquet]]
    inputs.insert(0 if name == "identification" else len(inputs), parquet)
    words = [name.split()[0], *inputs, *(f"--{key}={value}" for key, value in job.options.items()), "--json"]
    lines, *ours = in_a_process(command(*words))
    report = json.loads("".join(lines))
    [figure], *theirs = in_a_process(f"from bench.baselines import *; print({job.peer.__name__}({', '.join(read)}))")
    figures = report["slices"]["site"]["site 0"] if "by" in job.options else report["metrics"] | report["counts"]
    return (figures[job.figure.partition("[")[0]], *ours), (float(figure), *theirs)
