import numpy as np
import pytest

from skysift.runtime.evidence import Evidence
from skysift.runtime.features import STEPS, FeatureNet, shipped_source
from skysift.scan.learning import heads, stopping


def cells(count):
    rng = np.random.default_rng(0)
    codes = rng.integers(-40, 40, (count, 5)).astype(np.int8)
    sites = rng.random(count) < 1 / (1 + np.exp(3 - codes[:, 1] / STEPS))
    return codes, sites.astype(float), heads.initial_prior(5, scored=False)


def test_the_fit_is_that_of_a_general_optimiser():
    optimize, (codes, sites, prior) = pytest.importorskip("scipy.optimize"), cells(2000)
    x, mean = np.c_[codes / STEPS, np.ones(len(codes))], heads.mean_of(prior)

    def cost(w):
        return np.logaddexp(0, (1 - 2 * sites) * (x @ w)).sum() + (w - mean) @ prior[:, :-1] @ (w - mean) / 2

    weights, gain = heads.fitted(heads.Examples.of(codes, np.ones(len(codes))), sites, prior, None)
    best = optimize.minimize(cost, mean).x
    np.testing.assert_allclose(weights, best, atol=0.01)
    np.testing.assert_allclose(heads.mean_of(prior + gain), weights, atol=1e-9)
    np.testing.assert_allclose(heads.chances(codes, [weights]), 1 / (1 + np.exp(-x @ best)), rtol=0.05)


def test_what_two_images_teach_adds_up_to_what_both_do():
    codes, sites, prior = cells(4000)
    whole, *halves = (
        heads.fitted(heads.Examples.of(codes[rows], np.ones(len(codes[rows]))), sites[rows], prior, None)
        for rows in (slice(None), slice(2000), slice(2000, None))
    )
    np.testing.assert_allclose(heads.mean_of(prior + halves[0][1] + halves[1][1]), whole[0], atol=0.02)


@pytest.mark.parametrize(
    ("sites", "chance", "known", "share"),
    [
        (20, 0, True, 0),
        (49, 0, False, 0.5),
        (49, 0, True, 1),
        (199, 0, False, 1),
        (199, 4e-4, True, 0.5),
        (10**6, 2e-3, True, 0),
    ],
)
def test_the_rule_skips_what_the_evidence_allows(sites, chance, known, share):
    evidence = Evidence(sites={0: sites}, cells=10_000)
    skipped = stopping.skippable(np.full(10_000, chance), 10_000, evidence, known)
    assert skipped == pytest.approx(10_000 * share, abs=1)


def test_evidence_opens_as_it_was_first_stored(tmp_path):
    sums = {"cells": 900, "tiles": 9, "occupied": 2, "sampled": 8, "expected": 0.5, "observed": 1.1}
    keyed = {"heads": np.ones((1, 3, 4)), "heads_labels": [-1], "sites": [2, 0.5], "sites_labels": [0, 3]}
    np.savez(tmp_path / "evidence.npz", **sums, **keyed)
    read = vars(Evidence.read(tmp_path / "evidence.npz"))
    assert read.pop("heads")[-1].shape == (3, 4) and read == sums | {"sites": {0: 2, 3: 0.5}}


def test_the_scout_knows_classes_by_their_usual_names_only():
    net = FeatureNet(shipped_source("scout"), "cpu")
    names = ["Small Vehicle", "cars", "airplane", "storage_tank", "plant", "sheep"]
    known = [None if (k := net.channel(name)) is None else net.source.classes[k] for name in names]
    assert known == ["small-vehicle", "small-vehicle", "plane", "storage-tank", None, None]
