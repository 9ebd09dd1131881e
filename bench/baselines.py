"""A peer or a fair baseline for each task, from columns to one figure. Each imports only what it needs."""

import contextlib
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np

THRESHOLDS = np.arange(50, 100, 5) / 100


def columns(source):
    """A table or a file as NumPy columns, through polars."""
    if isinstance(source, dict):
        return source
    import polars as pl

    if isinstance(source, str):
        source = pl.read_csv(source) if source.endswith(".csv") else pl.read_parquet(source)
    frame = pl.DataFrame(source)
    vector = frame.select("^embedding_.*$").to_numpy(order="c").astype(np.float32)
    found = {column.name: column.to_numpy() for column in frame.select(pl.exclude("^embedding_.*$"))}
    return found | ({"embedding": vector} if vector.size else {})


def scors_auc(rows):
    import scors

    labels, scores = np.ascontiguousarray(rows["label"]), np.ascontiguousarray(rows["score"])
    scors.average_precision(labels, scores)
    return scors.roc_auc(labels, scores)


def sklearn_tar(rows):
    from sklearn.metrics import roc_curve

    fpr, tpr, _ = roc_curve(rows["label"], rows["score"], drop_intermediate=False)
    return tpr[fpr <= 0.01].max()


def scipy_krocc(rows):
    from scipy import stats

    stats.pearsonr(rows["mos"], rows["prediction"])
    stats.spearmanr(rows["mos"], rows["prediction"])
    return stats.kendalltau(rows["mos"], rows["prediction"]).statistic


def by_site(peer, rows):
    """Overall, and for every site. Gives the first site's."""
    import polars as pl

    peer(rows)
    sites = pl.DataFrame(rows).partition_by("site", as_dict=True, include_key=False)
    return {site: peer({own.name: own.to_numpy() for own in frame}) for site, frame in sites.items()}[("site 0",)]


def scors_auc_by_site(rows):
    return by_site(scors_auc, rows)


def scipy_krocc_by_site(rows):
    return by_site(scipy_krocc, rows)


def ultrafast_map(truth, rows):
    import ultrafast_pycocotools

    results = np.column_stack([rows[name] for name in ("image_id", *"xywh", "score", "category_id")])
    return as_pycocotools(ultrafast_pycocotools, truth, results, "bbox")


def as_pycocotools(package, truth, results, iou_type):
    with contextlib.redirect_stdout(io.StringIO()):
        coco = package.COCO(truth)
        evaluation = package.COCOeval(coco, coco.loadRes(results), iou_type)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[0]


def faiss_rank_1(probes, gallery):
    import faiss

    _, found = faiss.knn(probes["embedding"], gallery["embedding"], 10, faiss.METRIC_INNER_PRODUCT)
    return (gallery["identity"][found[:, 0]] == probes["identity"]).mean()


def numpy_all_pairs_tar(rows):
    """At FAR 1e-4, in float32 and in tiles, keeping only the impostor scores that can still matter."""
    vectors, out = rows["embedding"], np.empty((2000, 2000), np.float32)
    _, person, sizes = np.unique(rows["identity"], return_inverse=True, return_counts=True)
    keep = (len(person) ** 2 - (sizes**2).sum()) // 2 // 10_000 + 1
    person, genuine, top = person.astype(np.int32), [], np.full(keep, -np.inf, np.float32)
    for i in range(0, len(vectors), 2000):
        for j in range(i, len(vectors), 2000):
            a, b = vectors[i : i + 2000], vectors[j : j + 2000]
            scores = np.matmul(a, b.T, out=out[: len(a), : len(b)])
            if i == j:
                np.copyto(scores, np.nan, where=np.tri(len(a), dtype=bool))
            same = person[i : i + 2000, None] == person[j : j + 2000]
            genuine.append(scores[same])
            scores[same] = np.nan
            top = np.partition(np.append(top, scores[scores > top[0]]), -keep)[-keep:]
    genuine = np.concatenate(genuine)
    return (genuine[~np.isnan(genuine)] > top[0]).mean()


def product_of_all_pairs(rows):
    """No more than the scores. Gives the number of rows."""
    vectors, out = rows["embedding"], np.empty((2000, 2000), np.float32)
    for i in range(0, len(vectors), 2000):
        for j in range(i, len(vectors), 2000):
            a, b = vectors[i : i + 2000], vectors[j : j + 2000]
            np.matmul(a, b.T, out=out[: len(a), : len(b)])
    return len(vectors)


def product_and_argsort(gallery, probes):
    """No more than the rankings. Gives the number of probes."""
    with ThreadPoolExecutor(2) as pool:
        for start in range(0, len(probes["embedding"]), 1000):
            scores = probes["embedding"][start : start + 1000] @ gallery["embedding"].T
            list(pool.map(np.argsort, np.array_split(scores, 8)))
    return len(probes["embedding"])


def tiou(truth, objects, start, end):
    shared = (np.minimum(truth["end"][objects], end) - np.maximum(truth["start"][objects], start)).clip(0)
    return shared / (truth["end"][objects] - truth["start"][objects] + end - start - shared)


def groups(keys):
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))


def numpy_map(truth, found):
    aps, predicted = [], groups(found["label"])
    for label, objects in groups(truth["label"]).items():
        rows = predicted[label][np.argsort(-found["score"][predicted[label]], kind="stable")]
        hits, by_video = np.zeros((len(rows), 10), bool), groups(found["video"][rows])
        for video, own in groups(truth["video"][objects]).items():
            places = by_video.get(video, np.empty(0, int))
            overlaps = tiou(truth, objects[own], found["start"][rows[places], None], found["end"][rows[places], None])
            free = np.ones((10, len(own)), bool)
            for i in np.flatnonzero(overlaps.max(axis=1) >= 0.5):
                options = overlaps[i] * free
                hits[places[i]] = passes = options.max(axis=1) >= THRESHOLDS
                free[passes, options.argmax(axis=1)[passes]] = False
        precision = hits.cumsum(axis=0) / np.arange(1, len(rows) + 1)[:, None]
        aps.append((np.maximum.accumulate(precision[::-1])[::-1] * hits).sum(axis=0) / len(objects))
    return np.mean(aps)


def numpy_auc(truth, found):
    """For an average of 100 proposals, which is all of them."""
    recalled, shares, proposed = np.zeros(100), np.arange(1, 101) / 100, groups(found["video"])
    for video, objects in groups(truth["video"]).items():
        rows = proposed[video][np.argsort(-found["score"][proposed[video]], kind="stable")]
        best = np.maximum.accumulate(tiou(truth, objects, found["start"][rows, None], found["end"][rows, None]))
        recalled += (best[(len(rows) * shares).astype(int) - 1, :, None] >= THRESHOLDS).sum(axis=(1, 2))
    return np.trapezoid(recalled / 10 / len(truth["video"]), shares)
