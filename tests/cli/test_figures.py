"""The figures of `evaluate` and of the report, and `--balance`."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import autocnn as ac
from autocnn.cli import drawings, figures


@pytest.mark.parametrize("count", [1, 7, 40, 10_000])
def test_the_interval_is_scipys(count):
    for right in {0, 1, count // 3, count - 1, count}:
        expected = stats.binomtest(right, count).proportion_ci(method="wilson")
        assert figures.interval(right, count) == pytest.approx(list(expected), abs=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_the_figures_follow_from_the_confusion_matrix(seed):
    labels, chosen = np.random.default_rng(seed).integers(6, size=(2, 12))  # so few that some classes are missing
    matrix = stats.contingency.crosstab(labels, chosen, levels=[range(6)] * 2).count
    present = np.unique(labels)
    right, recall = matrix.diagonal()[present], matrix.diagonal()[present] / matrix.sum(axis=1)[present]
    precision = right / matrix.sum(axis=0)[present].clip(1)
    measured = figures.measure(labels, chosen, list("abcdef"))
    assert list(measured["by_class"]) == ["abcdef"[label] for label in present]
    for key, expected in ("precision", precision), ("recall", recall), ("f1", stats.hmean([precision, recall])):
        assert [each[key] for each in measured["by_class"].values()] == pytest.approx(expected)
    assert measured["balanced_accuracy"] == pytest.approx(recall.mean())


def scoring(right, count):
    labels = np.arange(count) % 2
    return figures.measure(labels, np.where(np.arange(count) < right, labels, 1 - labels), ["a", "b"])


@pytest.mark.parametrize(
    ("seen", "unseen", "words"),
    [
        ((500, 500), (140, 200), "The model overfits"),
        ((400, 500), (100, 200), "The model overfits"),
        ((350, 500), (136, 200), "The model underfits"),
        ((460, 500), (184, 200), "The model underfits"),
        ((465, 500), (34, 40), "may overfit"),
        ((500, 500), (8, 10), "may overfit"),
        ((496, 500), (194, 200), "fits well"),
        ((500, 500), None, "without held-out samples"),
    ],
)
def test_the_diagnosis_suggests_only_what_is_untried(seen, unseen, words):
    settings = {"pretrained": "resnet18", "flip": True, "shift": 0, "balance": None}
    settings |= {"effort": "normal", "optimizer": "adamw"}
    sentence = figures.diagnose(scoring(*seen), unseen and scoring(*unseen), settings)
    assert words in sentence and not any(used in sentence for used in ("--pretrained", "--flip", "smaller --shift"))


def test_a_class_that_is_rare_only_in_training_brings_advice_to_balance():
    settings = {"pretrained": "resnet18", "flip": True, "shift": 0, "balance": None}
    unseen = figures.measure(np.arange(200) % 2, np.zeros(200, int), ["a", "b"])
    for rare, is_advised in (4, True), (30, False):
        labels = np.repeat([0, 1], [30, rare])
        sentence = figures.diagnose(figures.measure(labels, labels, ["a", "b"]), unseen, settings)
        assert ("--balance" in sentence) == is_advised


def test_balancing_finds_a_rare_class(quick):
    random = np.random.default_rng(0)
    y = (np.arange(2000) % 16 == 0).astype(int)
    np.savez("data.npz", x=(random.normal(0.45, 0.1, (2000, 2, 2)) + 0.07 * y[:, None, None]).clip(0, 1), y=y)
    words = "train", "data.npz", "--model", "mlp", "--epochs", 10, "--lr", 0.02
    plain, balanced = quick.json(*words), quick.json(*words, "--balance", "--out", "run")
    assert plain["test_accuracy"] > 0.9 and plain["by_class"]["1"]["recall"] < 0.3 and "--balance" in plain["diagnosis"]
    assert balanced["by_class"]["1"]["recall"] > 0.55 and balanced["balanced_accuracy"] > plain["balanced_accuracy"]
    held_out = quick.json("evaluate", "run", "data.npz")["held_out"]
    assert all(held_out[key] == balanced[key] for key in ("by_class", "accuracy_interval", "balanced_accuracy"))
    assert json.loads(Path("run/results.json").read_bytes())["diagnosis"] == balanced["diagnosis"]
    assert quick.json("train", "--out", "run", "--resume", "--epochs", 11)["epochs"] == 11
    assert "is for --loss cross_entropy" in quick.refuses(*words, "--balance", "--loss", "mse_loss")


def test_the_map_shows_the_pixels_that_the_answer_depends_on():
    model, weight = ac.nn.Sequential(ac.nn.Flatten(), ac.nn.Linear(32 * 32, 2, bias=False)), np.zeros((2, 32, 32))
    weight[1, 4:8, 20:24], weight[0, 20:24, 4:8] = 1, 0.5
    model[1].weight.assign(weight.reshape(2, -1))
    heat = drawings._look(model, np.ones((1, 32, 32), np.float32))
    assert heat[4:8, 20:24].max() == 1 and heat[16:].max() == 0


def test_a_model_that_detaches_its_input_has_no_map_to_show():
    class Blind(ac.nn.Linear):
        def forward(self, x):
            return super().forward(x.detach().flatten(1))

    heat = drawings._look(Blind(4, 2), np.ones((1, 2, 2), np.float32))
    assert heat is None or not heat.any()
