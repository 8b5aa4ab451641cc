"""The drawing, read back from the SVG that Graphviz lays out. No `dot` is on the PATH."""

import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import graphviz
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn
from autocnn.viz.health import colour, norm


def leaf(value, name=None):
    return ac.tensor(value, requires_grad=True, name=name)


def test_small_tensors_show_values_and_gradients_and_edges_their_order(drawn):
    x = leaf(3.0, "x")
    h = x * x
    h.name = "h"
    y = h * h + h
    before = ac.viz.graph(y)
    assert isinstance(before, graphviz.Digraph)
    assert sorted(drawn(before)) == [
        ["Add", "value 90", "grad 1"],
        ["Multiply", "value 81", "grad 1"],
        ["h", "Multiply", "value 9", "grad 19"],
        ["x", "value 3", "grad 114"],
    ]
    assert sorted(drawn(before, "edge")) == [["1", "1"]] * 2 + [["2", "9"]] * 2 + [["3", "57"]] * 2
    y.backward()
    after = ac.viz.graph(y)
    assert [node[-2:] for node in drawn(after)] == [node[-2:] for node in drawn(before)]
    assert drawn(after, "edge") == drawn(before, "edge")


@pytest.mark.parametrize("given_model", [True, False])
def test_parameters_have_their_paths_and_shapes_and_modules_their_frames(net, drawn, given_model):
    model, x, y = net
    drawing = ac.viz.graph(F.cross_entropy(model(x), y), model if given_model else None)
    heads = [node[:2] for node in drawn(drawing)]
    for name, parameter in model.named_parameters():
        assert heads.count([name, str(parameter.shape)]) == 1
    assert ["input", "(3, 2, 10, 10)"] in heads
    assert {"conv", "block", "block.conv1", "dense"} <= {cluster[0] for cluster in drawn(drawing, "cluster")}


def test_layers_outside_any_model_are_told_apart_and_a_typed_name_is_kept(drawn):
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    second.bias.name = "offset"
    titles = {node[0] for node in drawn(ac.viz.graph(second(first(ac.ones(1, 2))).sum()))}
    assert {"Linear.weight", "Linear#2.weight", "offset"} <= titles


def test_names_are_drawn_as_typed(drawn, awkward_names, capfd):
    drawing = ac.viz.graph(ac.concatenate([leaf([1.0], name) for name in awkward_names]).sum())
    assert sorted(node[0] for node in drawn(drawing)) == sorted([*awkward_names, "Concatenate", "Sum"])
    assert drawing.pipe("png").startswith(b"\x89PNG")
    assert capfd.readouterr().err == ""  # where Graphviz reports a label that it cannot read


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.text(st.sampled_from("<>&\"'\\/;#aNl{}%é权\n\x00\u202e"), min_size=1))
def test_any_name_stays_text_for_a_tensor_and_a_module(name):
    model = nn.Sequential({name: nn.Linear(1, 1)})
    svg = ac.viz.graph(model(leaf([[1.0]], name)).sum(), model).pipe("svg")
    texts = [text.text for text in ET.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]
    typed = name.replace("\n", "\\n").replace("\x00", "\\x00").replace("\u202e", "\\u202e")
    assert texts.count(typed) == 2
    assert f"{typed}.weight" in texts


@pytest.mark.parametrize(
    ("factor", "verdict"),
    [(1e-30, "vanishing"), (1e30, "exploding"), (0, "dead"), (np.nan, "non-finite"), (np.inf, "non-finite"), (1, None)],
)
def test_troubled_gradients_stand_out(drawn, factor, verdict):
    loss = (leaf(np.ones(50, np.float32), "w") * np.full(50, factor, np.float32)).sum()
    (node,) = [node for node in drawn(ac.viz.graph(loss)) if node[0] == "w"]
    assert node[2:] == ([f"{verdict} gradient"] if verdict else [])
    (folded,) = drawn(ac.viz.graph(loss, max_nodes=1))
    assert (folded[-1] == f"{verdict} gradient inside") == bool(verdict)


def test_edges_are_coloured_by_the_norm():
    sizes = [1e-9, 1e-5, 1e-2, 10, 1e7]
    assert len(set(map(colour, sizes))) == len(sizes)
    for size in sizes:
        assert f'color="{colour(size)}"' in ac.viz.graph(leaf(np.float64(1)) * size).source
    assert norm(np.array([3e200, -4e200])) == pytest.approx(5e200)


def test_a_residual_net_folds_to_its_blocks(residual_net, drawn):
    loss = residual_net(ac.randn(2, 1, 4, 4)).sum()
    nodes = drawn(ac.viz.graph(loss, residual_net))
    blocks = [node for node in nodes if node[0] == "Block"]
    assert sorted(node[1] for node in blocks) == [f"blocks.{i} · (2, 2, 4, 4)" for i in range(10)]
    assert blocks[0][2:4] == ["2 Conv2d, 2 ReLU, BatchNorm, Add", "78 parameters in 5 tensors"]
    assert len(nodes) == 13
    assert len(drawn(ac.viz.graph(loss, residual_net, depth=1))) == 4
    assert sum(node[0] == "Conv2d" for node in drawn(ac.viz.graph(loss, residual_net, max_nodes=200))) == 21


def test_a_chain_of_100000_ops_is_folded_and_its_page_refused(drawn):
    y = x = leaf(1.0, "x")
    for _ in range(100_000):
        y = y + x
    trace = ac.viz.trace(y)
    nodes = drawn(trace.graph())
    assert len(nodes) <= 60
    assert ["x", "value 1", "grad 100001", "exploding gradient"] in nodes
    assert sum(int(node[0].split()[0].replace(",", "")) for node in nodes if node[0] != "x") == 100_000
    with pytest.raises(ValueError, match="100,000 steps"):
        trace.html()


def test_a_tangle_is_folded_though_its_nodes_are_few(drawn):
    parts = [leaf([1.0])]
    for _ in range(28):
        parts.append(ac.concatenate(parts)[:1])
    assert 5 < len(drawn(ac.viz.graph(parts[-1]))) < 30


def test_without_gradients_the_structure_is_drawn_with_the_reason(net, drawn):
    model, x, y = net
    old, new = (F.cross_entropy(model(x), y) for _ in range(2))
    old.backward()
    new.backward()
    for t, reason in (old, "a later backward"), (model(x), "scalar loss"):
        for options in {}, {"depth": 1}:
            drawing = ac.viz.graph(t, model, **options)
            assert reason in drawing.source
            assert any(line.startswith("conv.weight") for node in drawn(drawing) for line in node)
            assert all(len(edge) <= 1 for edge in drawn(drawing, "edge"))


def test_a_lone_leaf_is_one_node(drawn):
    assert drawn(ac.viz.graph(leaf(2.0, "w"))) == [["w", "value 2", "grad 1"]]


def test_the_digraphs_own_methods_need_no_dot(tmp_path):
    drawing = ac.viz.graph(leaf(2.0) * 3)
    assert "<svg" in drawing._repr_mimebundle_()["image/svg+xml"]
    assert drawing.copy().pipe().startswith(b"%PDF")
    assert Path(drawing.render("a", tmp_path, format="png")).read_bytes().startswith(b"\x89PNG")
    assert Path(drawing.render(outfile=tmp_path / "b.pdf", cleanup=True)).read_bytes().startswith(b"%PDF")
    assert Path(drawing.save(tmp_path / "c.svg")).read_bytes().startswith(b"<?xml")
    assert Path(drawing.save(tmp_path / "d.dot")).read_text("utf-8") == drawing.source
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "a.png", "b.pdf", "c.svg", "d.dot"]


def test_a_first_drawing_prints_nothing_and_loads_no_matplotlib():
    code = "import sys, autocnn as ac; ac.viz.graph(ac.ones(1, requires_grad=True)).pipe('png')"
    done = subprocess.run([sys.executable, "-c", f"{code}; print('matplotlib' in sys.modules)"], capture_output=True)
    assert (done.stdout.strip(), done.stderr) == (b"False", b"")


@pytest.mark.parametrize("name", ["page.html", "graph.JPG"])
def test_dot_source_is_never_saved_under_another_formats_name(tmp_path, name):
    with pytest.raises(ValueError, match=r"\.svg, \.png"):
        ac.viz.graph(leaf(2.0) * 3).save(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("layer", [nn.Conv2d, nn.ConvTranspose2d, lambda maps, *_: nn.Subsample(maps)])
@pytest.mark.parametrize("scale", [1, 1e-12])
def test_a_bias_that_batch_norm_cancels_is_no_alarm_unless_its_delta_vanishes_too(drawn, layer, scale):
    model = nn.Sequential({"first": layer(2, 2, 3), "norm": nn.BatchNorm2d(2), "tanh": nn.Tanh()})
    loss = (model(ac.randn(3, 2, 6, 6)) ** 3).mean() * scale
    (bias,) = [node for node in drawn(ac.viz.graph(loss, model)) if node[0] == "first.bias"]
    assert (bias[-1] == "its gradient's terms cancel") == (scale == 1)
    for depth in None, 1:
        source = ac.viz.graph(loss, model, depth=depth).source
        assert ("vanishing" in source or "dead" in source) == (scale != 1)
    flags = [text.get_text() for text in ac.viz.plot_gradient_flow(loss, model).axes[0].texts]
    assert (set(flags) == {" terms cancel"}) == (scale == 1)
    assert ('"trouble":"' in ac.viz.trace(loss, model).html()) == (scale != 1)
