"""Each plot holds the numbers that it claims to."""

import pickle
from os.path import isfile

import numpy as np
import pytest
from matplotlib.font_manager import fontManager

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn


def tiles_of(axes):
    return set(axes.images[0].get_array().compressed().tolist())


def test_history():
    history = {"loss": [3, 2, 1], "val_loss": [4, None, 2], "accuracy": [0.1, 0.5, 0.9], "val_accuracy": []}
    figure = ac.viz.plot_history(history)
    assert [axes.get_title() for axes in figure.axes] == ["Loss", "Accuracy"]
    np.testing.assert_array_equal(figure.axes[0].lines[1].get_xydata(), [[1, 4], [2, np.nan], [3, 2]])
    assert pickle.loads(pickle.dumps(figure))._repr_png_().startswith(b"\x89PNG")
    assert len(ac.viz.plot_history({"loss": []}).axes) == 1


def test_history_shows_the_schedule_within_epochs_and_each_layers_gradient():
    model = nn.Sequential({"first": nn.Linear(3, 2), "last": nn.Linear(2, 2)})
    x, y = np.ones((8, 3), np.float32), np.zeros(8, int)
    grads = ac.grad(F.cross_entropy(model(x), y), list(model.first.parameters()))
    optimizer = ac.optim.SGD(model.parameters(), lr=0.1)
    cycle = ac.optim.lr_scheduler.OneCycleLR(optimizer, 0.5, total_steps=10, pct_start=0.2)
    history = ac.fit(model, (x, y), optimizer, epochs=2, batch_size=2, scheduler=cycle, progress=False)
    *_, rates, norms = ac.viz.plot_history(history).axes
    assert rates.lines[0].get_xydata()[1].tolist() == pytest.approx([0.25, 0.5])  # The peak is inside the first epoch.
    assert [text.get_text() for text in norms.get_legend().get_texts()] == ["first", "last"]
    assert 10 ** norms.lines[0].get_ydata()[0] == pytest.approx(np.hypot(*(np.linalg.norm(g.numpy()) for g in grads)))
    history.gradient_norms = {"w": [0.01]}  # as after resuming a checkpoint that has none
    np.testing.assert_array_equal(ac.viz.plot_history(history).axes[-1].lines[0].get_ydata(), [np.nan, -2])


def test_kernels(net):
    model = net[0]
    weight = model.conv.weight.numpy()
    for source in model, model.conv, model.conv.weight, weight:
        assert tiles_of(ac.viz.plot_kernels(source).axes[0]) == set(weight.ravel().tolist())
    assert tiles_of(ac.viz.plot_kernels(model, limit=1).axes[0]) == set(weight[0, 0].ravel().tolist())


def test_kernels_behind_a_table_are_shown_in_their_places():
    conv = nn.Conv2d(2, 2, 3, table=[(0,), (0, 1)])
    assert tiles_of(ac.viz.plot_kernels(conv).axes[0]) == {0, *conv.weight.numpy().ravel().tolist()}


def test_feature_maps(net):
    model, x, _ = net
    figure = ac.viz.plot_feature_maps(model, x, "tanh", sample=1)
    assert tiles_of(figure.axes[0]) == set(ac.tanh(model.conv(x[1:2])).numpy().ravel().tolist())
    titles = [axes.get_title("left").split("  ")[0] for axes in ac.viz.plot_feature_maps(model, x[0]).axes]
    assert titles[:4] == ["input", "Conv2d conv", "Tanh tanh", "MaxPool2d max"]


def test_saliency_of_a_linear_model_is_the_row_of_its_class():
    model, x = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(12, 5)), ac.randn(4, 3, 2, 2)
    rows, predicted = model[2].weight.numpy().reshape(5, 3, 2, 2), model[2](x.flatten(1)).numpy().argmax(axis=1)
    with ac.no_grad():
        np.testing.assert_allclose(ac.viz.saliency(model, x), rows[predicted])
    np.testing.assert_allclose(ac.viz.saliency(model, x[0], 3), rows[3])
    figure = ac.viz.plot_saliency(model, x, [4, 0, 1, 2], limit=2)
    np.testing.assert_allclose(figure.axes[2].images[0].get_array(), np.abs(rows[4]).max(axis=0))


def test_gradient_flow(net):
    model, x, y = net
    loss = F.cross_entropy(model(x), y)
    axes = ac.viz.plot_gradient_flow(loss, model).axes[0]
    loss.backward()
    bars = zip(axes.get_yticklabels(), axes.collections[0].get_segments())
    expected = {name: np.linalg.norm(p.grad.numpy()) for name, p in model.named_parameters()}
    assert {label.get_text(): bar[1, 0] for label, bar in bars} == pytest.approx(expected, rel=1e-5)


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_are_not_mathtext_and_broken_numbers_are_flagged():
    name = r"$\nonsense{$"
    model = nn.Sequential({name: nn.Conv2d(1, 1, 1)})
    x = np.full((1, 1, 2, 2), np.nan, np.float32)
    flow, maps = ac.viz.plot_gradient_flow(model(x).sum(), model), ac.viz.plot_feature_maps(model, x, name)
    assert [text.get_text() for text in flow.axes[0].texts] == [" non-finite"]
    assert maps.axes[0].get_title("left") == f"Conv2d {name}  (1, 2, 2)  (4 not finite)"
    for figure in flow, maps, ac.viz.plot_kernels(model):
        assert figure._repr_png_().startswith(b"\x89PNG")


def test_mistakes_name_their_cause(net):
    model, x, _ = net
    for call, message in [
        (lambda: ac.viz.plot_history({"acc": [1]}), '"loss"'),
        (lambda: ac.viz.plot_kernels(model.dense), "no convolution"),
        (lambda: ac.viz.plot_kernels(model.dense.weight), r"not \(4, 12\)"),
        (lambda: ac.viz.plot_kernels(model, limit=0), "at least 1"),
        (lambda: ac.viz.plot_feature_maps(model, x, "conv9"), "no layer 'conv9'"),
        (lambda: ac.viz.plot_feature_maps(model, x, "dense"), "gave maps"),
        (lambda: ac.viz.saliency(model, x, -1), "between 0 and 3"),
        (lambda: ac.viz.saliency(model, x, [0, 1]), "each of the 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_run_that_diverged_does_not_look_finished():
    (axes,) = ac.viz.plot_history({"loss": [2, 1, np.inf, np.nan, np.nan]}).axes
    assert axes.get_title() == "Loss, not finite at epoch 3"
    assert axes.get_xlim()[1] >= 5


def test_kernels_of_a_learned_combination():
    layer = nn.MapCombination(3, 2, 3)
    assert tiles_of(ac.viz.plot_kernels(layer).axes[0]) == set(layer.weight.numpy().ravel().tolist())


@pytest.mark.filterwarnings("error::UserWarning")  # which matplotlib gives for a missing glyph
def test_names_are_drawn_in_an_installed_font_that_covers_them():
    installed = [font.name for font in fontManager.ttflist if isfile(font.fname)]  # the cached list may be stale
    name = "ℊ" + "权重" * any("CJK" in family for family in installed)  # matplotlib ships a font with ℊ
    model, x = nn.Sequential({name: nn.Conv2d(1, 1, 1)}), ac.ones(1, 1, 2, 2)
    flow = ac.viz.plot_gradient_flow(model(x).sum(), model)
    for figure in flow, ac.viz.plot_feature_maps(model, x), ac.viz.plot_kernels(model):
        assert figure._repr_png_().startswith(b"\x89PNG")
