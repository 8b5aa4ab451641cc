"""What the page says about particular ops."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn
from tests.viz.browser.reading import call, cells, entry_in, equation_of, go, point, read_equation


def numbers(page, selector):
    return [[number for _, number in heatmap] for heatmap in cells(page, selector)]


def test_pointing_gives_the_number_that_backward_gives(show, net):
    model, x, y = net
    loss = F.cross_entropy(model(x), y)
    page = show(ac.viz.trace(loss, model), "#2")
    loss.backward()
    point(page, '#flow [data-label="dw"]', 3, 7)
    entry, number = page.inner_text("#tip").replace("−", "-").split(" = ")
    assert entry == "dw[3, 7]"
    assert float(number) == pytest.approx(model.dense.weight.grad[3, 7].item(), rel=1e-6)


@pytest.mark.parametrize("options", [{"stride": (2, 3), "padding": (1, 4)}, {"dilation": 2, "padding": "same"}])
def test_the_sliding_windows_add_up_to_the_gradients(show, options):
    conv, x = nn.Conv2d(2, 2, (3, 2), dtype=np.float64, **options), ac.randn(2, 2, 6, 7, dtype=np.float64)
    loss = ac.sin(conv(x.requires_grad_())).sum()
    page = show(ac.viz.trace(loss, conv), "#3&inner=1")
    loss.backward()

    def sum_of_windows(picker, label, cell):
        total = 0
        for choice in "01":
            page.select_option(picker, choice)
            point(page, f'#mechanism [data-label="{label}"]', *cell)
            total += equation_of(page)[1][0][0]
        return pytest.approx(total, abs=2e-3)

    assert x.grad[0, 1, 3, 5].item() == sum_of_windows("#channel", "dx", (3, 5))
    kernel, rotated = numbers(page, '#mechanism [data-label="weight"]')
    assert kernel == rotated[::-1] == conv.weight.numpy()[1, 1].ravel().tolist()
    page.get_by_text("Gradient of the kernel").click()
    assert conv.weight.grad[1, 1, 2, 1].item() == sum_of_windows("#sample", "d_weight", (2, 1))


def test_a_subsampling_layer_shows_the_bias_and_the_weight_of_the_chosen_channel(show, lenet):
    page = show(lenet, "#13.1&channel=3")
    add, multiply = (next(step for step in lenet if (step.module, step.op) == ("s2", op)) for op in ("Add", "Multiply"))
    for address, step in ("13.1", add), ("13.3", multiply):
        go(page, f"{address}&channel=3&sample=1")
        shown = numbers(page, '[data-label="b"], [data-label="db"]')
        assert shown == [[step.inputs[1][0, 3, 0, 0]], [step.grads[1][0, 3, 0, 0]]]
        assert "used each entry of b 588 times, so db is the sum over those uses" in page.inner_text("#rule")


def test_a_pool_that_sums_is_called_that(show, lenet):
    page = show(lenet, "#13.5")
    assert page.inner_text("#op") == "SumPool2d"
    assert page.inner_text("#rule") == "y = the sum of a window, so every cell of the window gets dy."


def test_a_connection_table_shows_the_chosen_kernel_or_why_there_is_none(show, lenet):
    page = show(lenet, "#11.2&channel=3&inner=4")  # Map 3 reads the maps 3, 4 and 5.
    (table,) = [step for step in lenet if step.op == "IndexAdd"]
    assert numbers(page, '[data-label="x"], [data-label="y"]') == [table.inputs[0][10].ravel().tolist()] * 2
    assert numbers(page, '[data-label="dx"]') == numbers(page, '[data-label="dy"]')
    go(page, "11&channel=3&inner=4")
    assert "leaves out" not in page.inner_text("#mechanism")
    page.select_option("#inner", "0")
    assert numbers(page, '#flow [data-label="w"]') == [[0] * 25]
    assert "The connection table leaves out input channel 0 for channel 3" in page.inner_text("#mechanism")
    go(page, "11.2&channel=3&inner=0")
    assert page.inner_text(".readout").endswith("the connection table leaves this kernel out")


def test_a_winner_of_overlapping_windows_shows_each_delta_that_it_received(show):
    x = ac.randint(0, 5, (1, 1, 7, 6)).astype(np.float32).requires_grad_()  # with many ties
    dy = ac.randn(1, 1, 4, 3)
    loss = (F.max_pool2d(x, 3, stride=2, padding=1) * dy).sum()
    page = show(ac.viz.trace(loss), "#3")
    loss.backward()
    dots = page.locator('#mechanism [data-label="dx"]').first.evaluate("figure => figure.heatmap.dots")
    winners = sorted(set(map(tuple, dots)))
    assert winners == sorted(map(tuple, np.argwhere(x.grad.numpy()[0, 0]).tolist())) and len(winners) < dy.size
    senders = []
    for cell in winners:
        point(page, '#mechanism [data-label="dx"]', *cell)
        entry, terms, total = equation_of(page)
        received = [entry_in(source)[1] for _, source in terms]
        assert entry_in(entry) == ("dx", (0, 0, *cell))
        assert [number for number, _ in terms] == pytest.approx([dy[index].item() for index in received], rel=1e-3)
        assert [total, sum(dy[i].item() for i in received)] == pytest.approx([x.grad[0, 0, *cell].item()] * 2, rel=1e-3)
        senders += received
    assert sorted(senders) == list(np.ndindex(dy.shape))


def test_a_mean_pool_spreads_evenly(show):
    page = show(ac.viz.trace((F.avg_pool2d(ac.randn(1, 1, 4, 4, requires_grad=True), 2) * 6).sum()), "#3")
    assert page.inner_text(".readout").endswith("as 0.25 × δ = 1.5")
    assert numbers(page, '#mechanism [data-label="dx"]')[-1] == [1.5] * 4


def test_both_contributions_and_their_sum_are_on_one_screen_under_the_users_names(show):
    a, b = ac.tensor(2.0, requires_grad=True, name="a"), ac.tensor(3.0, requires_grad=True, name="b")
    c = a * b
    c.name = "c"
    page = show(ac.viz.trace(ac.tanh(0.1 * c + a) * c), "#3")
    inner = 6 / np.cosh(2.6) ** 2  # the gradient of 0.1 * c + a
    dc = np.tanh(2.6) + 0.1 * inner
    assert page.inner_text("#rule") == "y = u + a, so each input gets dy."
    assert page.locator('[data-label="da"] figcaption').all_inner_texts() == ["da from step 3"]
    assert page.inner_text("#flow .badge") == "1 of 2 contributions received"
    assert page.locator(".row.waiting b").all_inner_texts() == ["a", "c"]
    go(page, "5")
    assert page.inner_text("#rule") == "c = a * b, so da = dc * b and db = dc * a."
    for label, steps, expected in ("dc", (1, 4), [np.tanh(2.6), 0.1 * inner]), ("da", (3, 5), [inner, 3 * dc]):
        captions = page.locator(f'[data-label="{label}"] figcaption').all_inner_texts()
        assert captions == [*(f"{label} from step {step}" for step in steps), f"{label} their sum"]
        assert np.ravel(numbers(page, f'[data-label="{label}"]')) == pytest.approx([*expected, sum(expected)], rel=1e-5)
    assert page.locator(".row.waiting").count() == 0


def test_many_contributions_are_shown_as_the_earlier_ones_and_the_latest(show):
    x = ac.tensor(1.0, requires_grad=True, name="x")
    page = show(ac.viz.trace(sum(x * factor for factor in range(1, 6))), "#99")
    assert numbers(page, '[data-label="dx"]') == [[14], [1], [15]]


def test_a_hook_is_shown_after_the_gradient_that_it_changes(show):
    x = ac.tensor(1.0, requires_grad=True, name="x")
    x.register_hook(lambda dx: 10 * dx)
    y = x * 2
    y.register_hook(lambda dy: -dy)
    page = show(ac.viz.trace(y * 3), "#2")
    assert numbers(page, '[data-label="dy"], [data-label="dx"]') == [[-3], [-6], [-60]]


@dataclass(frozen=True)
class Cube(ac.Op):
    """y = x**3 <b>cubed</b></script>, so dx = 3 * x**2 * dy."""

    def forward(self, kernels, x):
        return x**3

    def vjp(self, wanted, dy, x):
        return 3 * x**2 * dy


class Gain(ac.autograd.Function):
    @staticmethod
    def forward(ctx, signal, factor):
        ctx.factor = factor
        return signal * factor

    @staticmethod
    def backward(ctx, dy):
        """The gradient is a multiple of dy."""
        return dy * ctx.factor, None


def test_users_own_ops_get_the_general_view(show):
    def swish(x, scale):
        return x * np.tanh(scale), (x, scale)

    own = ac.custom_op(swish, lambda dy, cache: (dy * np.tanh(cache[1]), dy * cache[0]), cache=True)
    x = ac.randn(2, 3, 2, 4, 4, requires_grad=True)
    loss = own(Cube()(x), Gain.apply(x, 2)).sum()
    loss.backward()
    trace = ac.viz.trace(loss)
    page = show(trace)
    for step, label, position in zip(trace.steps[1:], ["d_scale", "d_signal", "dx"], [1, 0, 0]):
        go(page, str(step.number))
        shown = cells(page, f'[data-label="{label}"]')[-2 if label == "dx" else 0]
        assert [number for _, number in shown] == [step.grads[position][tuple(index)] for index, _ in shown] != []
        assert (page.inner_text("#op"), page.inner_text("#rule")) == (step.op, step.rule)
    assert [step.rule for step in trace.steps[2:]] == [Gain.backward.__doc__, Cube.__doc__]


def test_values_that_cannot_be_had_again_are_not_shown(show):
    class Noisy(Cube):
        def forward(self, kernels, x):
            return x + np.random.random(x.shape)

    page = show(ac.viz.trace((Noisy()(ac.ones(3, requires_grad=True)) + 1).sum()))
    for readings in call(page, "walk"):
        shown = readings[0]
        assert "No op kept these values" in shown["text"]
        assert all(card["some"][0][1] in (1, 3) for card in shown["cards"] if card["some"][0][0])


def test_names_stay_text(show, awkward_names):
    leaves = [ac.tensor([1.0], requires_grad=True, name=name) for name in awkward_names]
    trace = ac.viz.trace(ac.concatenate(leaves).sum(), title="</title><i>")
    page = show(trace, "#2", links={"<i>": '"><i>'})
    assert page.title() == "Backpropagation </title><i>"
    assert page.eval_on_selector_all(".name", "all => all.map(p => p.firstChild.data.trim())")[1:] == awkward_names
    assert page.locator(".row.leaf b").all_text_contents() == awkward_names
    assert (page.inner_text(".links a"), page.get_attribute(".links a", "href")) == ("<i>", '"><i>')


def test_a_small_budget_crops_tensors_and_says_so(show):
    model = nn.Sequential(nn.Conv2d(1, 12, 3), nn.Conv2d(12, 12, 3, groups=2), nn.MaxPool2d(2), nn.Flatten())
    model = nn.Sequential(*model, nn.Linear(12 * 18 * 18, 3))
    trace = ac.viz.trace(model(ac.randn(5, 1, 40, 40)).sum(), model)
    page = show(trace, "#forward-1&channel=11", max_bytes=200_000)
    assert len(trace.html(max_bytes=200_000).encode()) <= 200_000
    assert re.search("of the 5 samples.*first channels", page.inner_text("#held"))
    texts = [shown["text"] for readings in call(page, "walk") for shown in readings]
    assert not re.search(r"\?|NaN|undefined", "".join(texts))


def test_odd_tensors_break_nothing(show):
    x = ac.tensor(np.array([[[[np.nan, np.inf], [0, -1]]]], np.float16), requires_grad=True)
    w = ac.ones(1, 1, 1, 1, requires_grad=True)
    with np.errstate(all="ignore"):
        parts = [F.max_pool2d(F.conv2d(x, w), 2), x[:0], x[x > 0], F.conv2d(ac.ones(0, 1, 2, 2), w)]
        parts += [ac.stack([w] * 14), F.linear(ac.ones(0, 1), w[0, 0]), F.max_pool2d(x[:0], 2)]
        trace = ac.viz.trace(ac.concatenate(parts, None).sum())
    text = "".join(readings[0]["text"] for readings in call(show(trace), "walk"))
    assert "non-finite gradient" in text
    assert "and 2 more inputs" in text


@pytest.mark.parametrize(
    "options", [{"reduction": "none", "label_smoothing": 0.3}, {"weight": [1.0, 2, 5]}, {"ignore_index": 2}]
)
def test_cross_entropy_shows_probability_less_target(show, options):
    logits = nn.Linear(2, 3)(ac.randn(4, 2))
    trace = ac.viz.trace(F.cross_entropy(logits, [2, 0, 1, 1], **options).sum() * 3)
    (step,) = [step for step in trace.steps if step.op == "CrossEntropy"]
    page = show(trace, f"#{step.number}")
    for sample in 0, 1:
        page.select_option("#sample", str(sample))
        entry, [(dx, formula)], _ = read_equation(page.inner_text(".equation").replace(" − t", " t"))
        probability, t, weight = map(float, re.findall(r"-?\d[\d.e-]*", formula))
        name, index = entry_in(entry)
        assert index[0] == sample and f"so {name} = " in page.inner_text("#rule")
        assert probability == pytest.approx(F.softmax(logits, 1).numpy()[index], rel=1e-3)
        assert [dx, (probability - t) * weight] == pytest.approx([step.grads[0][index]] * 2, rel=3e-3)
