"""Against PyTorch's chunked product and `topk`, which is spared normalising and converting to float16."""

import functools

import numpy as np
import pytest
import torch

import fastmetrics as fm
from bench.conftest import best_time
from bench.people import people
from fastmetrics.face.synthetic import SyntheticFaces

MILLION, PROBES, WIDTH, K = 1_000_000, 16_000, 512, 10
CHUNKS = [(1000, MILLION), (4000, MILLION), (4000, 250_000), (PROBES, 62_500), (PROBES, 250_000)]  # probes, rows
PRECISIONS = {"float32": (torch.float32, 1e-4), "float16": (torch.float16, 2e-3)}  # and the tolerance of each


@functools.lru_cache(1)
def faces(non_mated=0):
    made = SyntheticFaces(MILLION, PROBES, np.ones(WIDTH), non_mated=non_mated)
    vectors = np.concatenate([batch["embedding"] for batch in made.gallery()]), made.probes["embedding"]
    gallery, probes = (torch.nn.functional.normalize(torch.from_numpy(own).cuda()) for own in vectors)
    return {"identity": np.arange(MILLION), "embedding": gallery}, made.probes | {"embedding": probes}


def product_and_topk(gallery, probes, chunks):
    """The scores and rows of each probe's top K, on the host."""
    scores, rows = [], []
    for group in probes.split(chunks[0]):
        tops = [(group @ part.T).topk(K) for part in gallery.split(chunks[1])]
        best, places = torch.cat([top.values for top in tops], 1).topk(K)
        scores.append(best)
        rows.append(torch.cat([top.indices + i * chunks[1] for i, top in enumerate(tops)], 1).gather(1, places))
    return torch.cat(scores).float().cpu().numpy(), torch.cat(rows).cpu().numpy()


def pytorch(gallery, probes, precision):
    """The peer, with the chunks that suit it best on this card."""
    sides = [side["embedding"].to(PRECISIONS[precision][0]) for side in (gallery, probes)]
    fitting = [own for own in CHUNKS if 12 * own[0] * own[1] < torch.cuda.mem_get_info()[1]] or [(1000, 250_000)]
    searches = [functools.partial(product_and_topk, *sides, chunks) for chunks in fitting]
    return min(searches, key=lambda search: best_time(search, 0.7)[1])


def figures(scores, rows, probes):
    hit = rows == probes["identity"][:, None]
    return [hit[:, 0].mean(), hit.any(axis=1).mean(), scores.mean()]


def nearest(gallery, probes):
    table = fm.nearest(gallery["embedding"], probes["embedding"], k=K, device="cuda")
    return figures(*(table[name].to_numpy().reshape(PROBES, K) for name in ("score", "row")), probes)


def identification(gallery, probes):
    report = fm.evaluate_identification(gallery, probes, rank=[1, K], device="cuda")
    return [report[f"rank@{k}"] * report["mated"] / PROBES for k in (1, K)]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_nearest(race, precision):
    gallery, probes = faces()
    peer = pytorch(gallery, probes, precision)
    race(lambda: nearest(gallery, probes), pytorch=lambda: figures(*peer(), probes), tolerance=PRECISIONS[precision][1])


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("non_mated", [0, 0.3], ids=["closed set", "open set"])
def test_identification(race, non_mated, precision):
    gallery, probes = faces(non_mated)
    peer = pytorch(gallery, probes, precision)
    tolerance = PRECISIONS[precision][1]
    race(lambda: identification(gallery, probes), pytorch=lambda: figures(*peer(), probes)[:2], tolerance=tolerance)


def test_nearest_from_host_arrays(race):
    gallery, probes = faces()
    chunks = pytorch(gallery, probes, "float32").args[2]
    on_host = [side | {"embedding": side["embedding"].cpu().numpy()} for side in (gallery, probes)]

    def peer():
        sides = [torch.from_numpy(own["embedding"]).cuda() for own in on_host]
        return figures(*product_and_topk(*sides, chunks), probes)

    race(lambda: nearest(*on_host), pytorch=peer, tolerance=1e-4)


def test_all_pairs_of_a_million_against_the_bare_float16_product(race):
    identities = np.arange(MILLION) // 20
    vectors = torch.from_numpy(people(identities, WIDTH, 3)).cuda()
    blocks = vectors.half().split(16_384)

    def product():
        for i, left in enumerate(blocks):
            for right in blocks[i:]:
                left @ right.T
        torch.cuda.synchronize()
        return MILLION

    faces = {"identity": identities, "embedding": vectors}
    race(lambda: fm.evaluate_all_pairs(faces, far=1e-6, device="cuda")["embeddings"], pytorch=product)
