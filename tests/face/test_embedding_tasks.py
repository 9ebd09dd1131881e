"""All pairs, retrieval and MegaFace, against float64 brute force."""

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics.search.devices import Cpu
from tests.face import oracle, samples


@pytest.fixture(params=samples.KINDS)
def hard(request):
    index = samples.KINDS.index(request.param)
    return *samples.faces(index, request.param, 900, 120, 21), ["cosine", "dot", "euclidean"][index % 3]


@pytest.mark.parametrize("memory", [None, "200kB"])
def test_all_pairs(screen, hard, memory, monkeypatch):
    monkeypatch.setattr(Cpu, "tile_rows", 250)
    (faces, _, similarity), fars = hard, [0.0, 1e-4, 0.1]
    site, sign = np.arange(900) % 3, -1 if similarity == "euclidean" else 1
    report = fm.evaluate_all_pairs(
        faces | {"site": site}, far=fars, similarity=similarity, by="site", memory=memory, hardest=7
    )
    left, right = np.triu_indices(900, 1)
    scores = oracle.scores(faces["embedding"], faces["embedding"], similarity)[left, right]
    people = np.array([name or f"nobody {i}" for i, name in enumerate(faces["identity"])])
    same, here = people[left] == people[right], (site[left] == 1) & (site[right] == 1)
    for far in fars:
        cut = oracle.threshold_at(scores[~same], far)
        assert (report[f"threshold@far={far}"], report[f"tar@far={far}"]) == (sign * cut, (scores[same] > cut).mean())
        assert report[f"far@far={far}[site=1]"] == (scores[~same & here] > cut).mean()
        assert report[f"tar_low@far={far}"] <= report[f"tar@far={far}"] <= report[f"tar_high@far={far}"]
    for name, rows, order in (("worst_genuine", same, 1), ("worst_impostors", ~same, -1)):
        worst = np.flatnonzero(rows)[np.argsort(order * scores[rows], kind="stable")[:7]]
        assert [report.tables[name][side].to_pylist() for side in ("left_row", "right_row")] == [
            left[worst].tolist(),
            right[worst].tolist(),
        ]


def test_intervals_resample_identities():
    """Half of 40 people always match and half never do: the spread is that of 40 coins, not of the pairs."""
    people = np.arange(800) // 20
    vectors = np.where(people[:, None] % 2, np.eye(900)[people], np.eye(900)[100:])
    report = fm.evaluate_all_pairs({"identity": people, "embedding": vectors}, far=0)
    assert [report[f"tar{end}@far=0.0"] for end in ("_low", "", "_high")] == pytest.approx([0.35, 0.5, 0.65], abs=0.03)


def test_real_orl(data, cli):
    fars = [0.01, 0.001, 0.0001, 0.0]
    options = "--identity=subject", "--embedding=embeddings", "--json", *(f"--far={far}" for far in fars)
    counts = cli("all-pairs", data / "face/orl_eigenfaces/derived_orl_pca64.npz", *options)["counts"]
    assert [counts["genuine"], counts["impostors"], *(counts[f"true_accepts@far={far}"] for far in fars)] == [
        1800,
        78000,
        1156,
        773,
        509,
        347,
    ]


def test_retrieval(screen, hard):
    gallery, probes, similarity = hard
    gallery["identity"][5::50] = ["-1"] * 18
    gallery["camera"], probes["camera"] = np.arange(900) % 3, np.arange(120) % 4
    matrix, people = oracle.scores(probes["embedding"], gallery["embedding"], similarity), np.array(gallery["identity"])
    ranks = [
        oracle.mate_ranks(
            row, (people == person) & (gallery["camera"] != camera), (people != person) & (people != "-1")
        )
        for row, person, camera in zip(matrix, probes["identity"], probes["camera"], strict=True)
    ]
    for options in ({"similarity": similarity}, {"score_matrix": -matrix, "lower_is_better": True}):
        report = fm.evaluate_retrieval(gallery, probes, **options)
        assert report.tables["probes"]["rank"].to_pylist() == [own[0] if own else None for own in ranks]
        assert report["map"] == pytest.approx(
            np.mean([np.mean(np.arange(1, len(own) + 1) / own) for own in ranks if own])
        )
        assert report["minp"] == pytest.approx(np.mean([len(own) / own[-1] for own in ranks if own]))
        assert (report["skipped"], report["junk"]) == (ranks.count([]), 18)


def test_retrieval_small_cases():
    inputs = {"identity": ["a", "b", "a"]}, {"identity": ["a"]}
    step, trapezoid = (
        fm.evaluate_retrieval(*inputs, score_matrix=[[3, 2, 1]], ap_rule=rule) for rule in ("step", "trapezoid")
    )
    assert (step["map"], trapezoid["map"], step["minp"]) == pytest.approx((5 / 6, 19 / 24, 2 / 3))
    for matrix in (np.ones((2, 3)), np.ones((1, 2))):
        with pytest.raises(fm.InputError, match="score_matrix has shape"):
            fm.evaluate_retrieval(*inputs, score_matrix=matrix)
    with pytest.raises(fm.OptionError, match="device does not apply to ready scores"):
        fm.evaluate_retrieval(*inputs, score_matrix=[[3, 2, 1]], device="cuda")
    with pytest.raises(fm.InputError, match="camera column"):
        fm.evaluate_retrieval(inputs[0], inputs[1] | {"camera": [1]}, score_matrix=[[3, 2, 1]])
    faces = {"id": [1, 2, 3], "identity": [1, 1, 2], "embedding": [[1, 0], [0, 1], [1, 1]]}
    with pytest.raises(fm.InputError, match="exclude_self"):
        fm.evaluate_retrieval(faces, faces)
    assert fm.evaluate_retrieval(faces, faces, exclude_self=True)["map"] == 0.5


def test_megaface(screen, hard):
    gallery, probes, similarity = hard
    people = probes["identity"] = np.arange(120) // 4
    report = fm.evaluate_identification(gallery, probes, protocol="megaface", rank=[1, 40], similarity=similarity)
    mates, wrong = (oracle.scores(probes["embedding"], side["embedding"], similarity) for side in (probes, gallery))
    names = np.array([name or f"nobody {i}" for i, name in enumerate(gallery["identity"])])
    trials = [(p, m) for p in range(120) for m in range(120) if p != m and people[p] == people[m]]
    for point in report.tables["gallery_size"].to_pylist()[3::3]:
        size = point["distractors"]
        ranks = np.array([1 + len(set(names[:size][wrong[p, :size] >= mates[p, m]])) for p, m in trials])
        assert (point["rank@1"], point["rank@40"]) == ((ranks <= 1).mean(), (ranks <= 40).mean())
    assert (size, report["trials"], report["rank@40"]) == (900, 360, (ranks <= 40).mean())
