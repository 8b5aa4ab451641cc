"""Small networks and readers that the viewer's tests share."""

import xml.etree.ElementTree as ET

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn

SVG = "{http://www.w3.org/2000/svg}"


class Block(nn.Module):
    def __init__(self, maps):
        self.conv1, self.norm = nn.Conv2d(maps, maps, 3, padding=1, bias=False), nn.BatchNorm2d(maps)
        self.conv2 = nn.Conv2d(maps, maps, 3, padding=1)

    def forward(self, x):
        return F.relu(self.conv2(F.relu(self.norm(self.conv1(x)))) + x)


@pytest.fixture(autouse=True)
def _seeded_and_without_dot(monkeypatch, tmp_path):
    ac.manual_seed(0)
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.fixture
def net():
    """A model with each op that has a view of its own, its batch and its labels."""
    layers = {"conv": nn.Conv2d(2, 3, 3), "tanh": nn.Tanh(), "max": nn.MaxPool2d(2), "block": Block(3)}
    layers |= {"mean": nn.AvgPool2d(2), "flatten": nn.Flatten(), "drop": nn.Dropout(0.2), "dense": nn.Linear(12, 4)}
    return nn.Sequential(layers), ac.randn(3, 2, 10, 10), np.array([0, 3, 1])


@pytest.fixture
def residual_net():
    """Ten blocks of two convolutions."""
    return nn.Sequential({"stem": nn.Conv2d(1, 2, 1), "blocks": nn.Sequential(*[Block(2) for _ in range(10)])})


@pytest.fixture
def awkward_names():
    return ["conv:w", "a\\", '<b>&"', "</script>", "权重", "twice", "twice", "&amp; \\N \\l", "$x^2$ ${steps}", "<!--"]


@pytest.fixture
def drawn():
    """Reads a Digraph as a viewer would show it: the lines of text in each node, edge or cluster."""

    def read(drawing, kind="node"):
        groups = ET.fromstring(drawing.pipe("svg")).iter(f"{SVG}g")
        found = [group for group in groups if kind in group.get("class", "").split()]
        return [[" ".join(text.text.split()) for text in group.iter(f"{SVG}text")] for group in found]

    return read
