"""Walk every step of several networks, and check that the numbers on the page satisfy the rule on the page.

A rule that is a formula is evaluated as it is printed. The engine's arrays say whether a number is where it claims.
"""

import re
from collections import Counter

import numpy as np
import pytest
from scipy import special

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn
from tests.viz.browser.reading import NUMBER, call, entry_in, plain, read_equation

OUTPUT = -1
FUNCTIONS = {"tanh": np.tanh, "exp": np.exp, "max": max, "sin": np.sin, "cos": np.cos, "sigmoid": special.expit}


def close(number, *terms):
    """The page prints four digits."""
    return pytest.approx(number, rel=3e-3, abs=1e-3 * sum(map(abs, terms)) + 1e-12)


def gradient_label(label):
    return f"d_{label}" if len(label) > 2 else f"d{label}"


class Reading:
    """One view of one op. Each check counts what it has checked, so that a test can see that none was skipped."""

    def __init__(self, shown, step, counts):
        self.shown, self.step, self.counts = shown, step, counts
        self.values = dict(enumerate(step.inputs)) | {OUTPUT: step.output}
        self.grads = dict(enumerate(step.grads)) | {OUTPUT: step.dy}
        self.labels = {card["slot"]: card["label"] for card in reversed(shown["cards"])}
        self.arrays = {label: self.values[slot] for slot, label in self.labels.items()}
        self.arrays |= {gradient_label(label): self.grads[slot] for slot, label in self.labels.items()}

    def check(self):
        assert not re.search(r"\?|undefined|NaN|null", self.shown["text"])
        self.check_cards()
        for line in self.shown["lines"]:
            if line.startswith("At "):
                self.check_formulas(line)
            elif " goes " in line:
                self.check_fate(line)
            else:
                self.check_equation(line)

    def check_cards(self):
        for slot in self.labels:
            value, *grads = [card for card in self.shown["cards"] if card["slot"] == slot]
            shares = [card for card in grads if card["caption"].startswith("from")]
            own = grads[-1:] if slot == OUTPUT else shares[-1:] or grads
            for card, array in [(value, self.values[slot]), *((card, self.grads[slot]) for card in own)]:
                assert [number for _, number in card["some"]] == [array[tuple(index)] for index, _ in card["some"]]
            if len(shares) > 1:
                parts = np.array([[number for _, number in card["some"]] for card in shares])
                assert [number for _, number in grads[-1]["some"]] == pytest.approx(parts.sum(axis=0), abs=1e-6)
                self.counts["contributions"] += 1

    def check_formulas(self, line):
        """The line has the numbers of the outlined cells, and they satisfy each formula of the rule."""
        pairs = [(name, float(number)) for name, number in re.findall(rf"(\w+) = ({NUMBER})", plain(line))]
        numbers = dict(pairs)
        for card in self.shown["cards"]:
            if card["label"] in self.labels.values() and card["label"] in numbers:
                ((_, outlined),) = card["outlined"]
                assert numbers[card["label"]] == close(outlined)
        rule = self.shown["rule"].split(" Broadcasting")[0].rstrip(".")
        dy = gradient_label(self.labels[OUTPUT])
        rule = rule.replace(
            f"each input gets {dy}", " and ".join(f"d{self.labels[slot]} = {dy}" for slot in self.labels)
        )
        rule = re.sub(r"= (\w+) where (.*), and 0 elsewhere", r"= \1 * (\2)", rule)
        for clause in re.split(", so | and ", rule):
            name, _, formula = clause.partition(" = ")
            words = set(re.findall(r"[a-z]\w*", formula))
            if name in numbers and words <= {*numbers, *FUNCTIONS} and len(pairs) == len(numbers):
                sizes = [abs(numbers[word]) for word in words & {*numbers} if name[0] != "d" or word[0] == "d"]
                assert numbers[name] == close(eval(formula, FUNCTIONS | numbers), *sizes, *sizes), (clause, line)
                self.counts["formulas"] += 1

    def check_fate(self, line):
        name, index = entry_in(line)
        if "winner" in line:
            assert self.step.inputs[0][entry_in(line.partition("winner")[2])[1]] == self.step.output[index]
            self.counts["winners"] += 1
        elif "nowhere" in line and self.shown["backward"]:
            assert self.step.output[index] == 0
        elif " = " in line:
            assert float(re.search(f"= ({NUMBER})", plain(line))[1]) == close(self.arrays[name][index])

    def number_of(self, text):
        name, index = entry_in(text) if "[" in text else (text, ())
        return self.arrays[name][index]

    def check_equation(self, line):
        entry, terms, total = read_equation(line)
        sizes = [number for number, _ in terms]
        assert sum(sizes) == close(total, *sizes), line
        if self.arrays[entry.split("[")[0]] is not None:  # Backward skips the first layer's dx, and the page does not.
            assert total == close(self.number_of(entry), *sizes), line
        for number, source in terms:
            if not source.startswith(("the other", "entries that", "the cells beyond", "the windows beyond")):
                assert number == close(self.term(entry, source), *sizes), line
                self.counts["terms"] += 1

    def term(self, entry, source):
        """What a term must be, from what the line says that it is."""
        factors = [float(number) for number in re.findall(NUMBER, re.sub(r"\[.*?\]", "", source))]
        if source == "this window":
            return self.window(entry)
        if source.startswith("(softmax"):
            index = entry_in(entry)[1]
            assert factors[0] == close(special.softmax(self.step.inputs[0], axis=1)[index])
            return (factors[0] - factors[1]) * factors[2]
        if source.startswith("δ "):
            sample, (unit, other) = self.outlined(OUTPUT)[0][0], entry_in(entry)[1]
            assert factors == [close(self.step.dy[sample, unit]), close(self.step.inputs[0][sample, other])]
            return np.prod(factors)
        if " product" in source:
            (sample, unit), count, (x, w) = entry_in(entry)[1], int(factors[0]), self.step.inputs[:2]
            return (
                self.step.dy[sample, :count] @ w[:count, unit] if "δ" in source else x[sample, :count] @ w[unit, :count]
            )
        if "the sum of" in source:
            window = sum(cell[1] for cell in self.shown["stage"][0]["outlined"] if cell)
            return window * (factors[0] if "×" in source else 1)
        if re.fullmatch(r"[\d,]+ cells|\[.*\]", source):
            return self.sum_over_uses(entry)
        return self.number_of(source.split(" × ")[-1]) * (factors[0] if "×" in source else 1)

    def outlined(self, slot):
        card = next(card for card in self.shown["cards"] if card["slot"] == slot)
        return [tuple(index) for index, _ in card["outlined"]]

    def sum_over_uses(self, entry):
        """Many terms that are printed as one: those of a sum, or the uses of a broadcast entry in the map on show."""
        name, index = entry_in(entry) if "[" in entry else (entry, ())
        if "Broadcasting" not in self.shown["rule"]:
            return self.arrays[name][index]
        slot = next(slot for slot, label in self.labels.items() if gradient_label(label) == name)
        parts = self.step.dy * {"Add": 1, "Multiply": self.values[1 - slot]}[self.step.op]
        marker = np.zeros(self.values[slot].shape)
        marker[index] = 1
        cell = self.outlined(OUTPUT)[0]
        return (parts * marker)[cell[: max(len(cell) - 2, 1)]].sum()

    def window(self, entry):
        """The sum of the products under the outline. The cells of each product must meet in a convolution."""
        *_, filter_map, window_map, result = self.shown["stage"]
        ((result_index, _),) = result["outlined"]
        assert tuple(result_index) == entry_in(entry)[1]
        op, w = self.step.node.op, self.step.inputs[1]
        slots = {label: slot for slot, name in self.labels.items() for label in (name, gradient_label(name))}
        total, under = 0, window_map["outlined"]
        if len(under) > len(self.shown["filter"]):  # A large δ map with gaps has one outline around all its cells.
            (down, across), last_column = op.window.stride, self.shown["filter"][-1][0][-1]
            rows = np.arange(len(under)).reshape(-1, last_column * across + 1)
            under = [under[place] for place in rows[::down, ::across].flat]
        for pair in zip(self.shown["filter"], under, strict=True):
            if None in pair:
                continue
            where = {slots[result["label"]]: result_index}
            for (index, number), shown in zip(pair, (filter_map, window_map)):
                assert number == self.arrays[shown["label"]][tuple(index)]
                where[slots[shown["label"]]] = index
            wide, narrow = (where[OUTPUT], where[0]) if "Transpose" in self.step.op else (where[0], where[OUTPUT])
            first, second, *tap = where[1]
            cell = np.multiply(narrow[2:], op.window.stride) - op.window.padding + np.multiply(tap, op.window.dilation)
            assert wide == [narrow[0], first // (len(w) // op.groups) * w.shape[1] + second, *cell]
            assert narrow[1] == first
            total += pair[0][1] * pair[1][1]
        self.counts["windows"] += 1
        return total


def walk(page, trace):
    """Check each op in both passes, and count the checks."""
    counts = Counter()
    for readings, step in zip(call(page, "walk"), trace.steps[::-1] + trace.steps, strict=True):
        for shown in readings:
            assert shown["title"] == step.op
            Reading(shown, step, counts).check()
    return counts


@pytest.mark.parametrize("choices", ["sample=1&channel=3&inner=0", "sample=2&channel=5&inner=1"])
def test_lenet5(show, lenet, choices):
    counts = walk(show(lenet, f"#forward-1.1&{choices}"), lenet)
    assert counts["formulas"] > 200 and counts["terms"] > 60 and counts["windows"] >= 14


@pytest.mark.parametrize("choices", ["sample=0&channel=0", "sample=2&channel=2&inner=1"])
def test_a_residual_net(show, trace, choices):
    counts = walk(show(trace, f"#forward-1.1&{choices}", samples=[2, 0]), trace)
    assert min(counts[kind] for kind in ("formulas", "terms", "windows", "winners", "contributions")) > 0


class Branches(nn.Module):
    """Strides, dilation, groups, overlapping pools, a gate that is broadcast, and ops that move entries."""

    def __init__(self):
        self.down = nn.Conv2d(4, 4, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2)
        self.up = nn.ConvTranspose2d(8, 4, 3, stride=2, padding=1, groups=2)
        self.gate = nn.Linear(4, 4)

    def forward(self, x):
        x = F.pad(F.pad(self.down(x), (1, 0, 0, 0)), (0, 0, 0, 1), "reflect")
        x = ac.concatenate([F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1)], 1)
        x = self.up(x)[:, [3, 1, 1, 0]].transpose(0, 1, 3, 2)
        return x * ac.sigmoid(self.gate(x.sum(axis=(2, 3))))[:, :, None, None]


@pytest.mark.parametrize("choices", ["sample=0&channel=1", "sample=1&channel=6&inner=3"])
def test_a_net_with_branches(show, choices):
    model = Branches()
    trace = ac.viz.trace(ac.sin(model(ac.randn(2, 4, 7, 6, requires_grad=True))).sum(), model)
    counts = walk(show(trace, f"#forward-1.1&{choices}"), trace)
    assert min(counts[kind] for kind in ("formulas", "terms", "windows", "winners", "contributions")) > 0


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        (lambda: [nn.Conv1d(2, 4, 3), nn.LayerNorm(6), nn.SiLU(), nn.MaxPool1d(2), nn.Upsample(scale_factor=2)], (8,)),
        (lambda: [nn.Conv3d(2, 4, 2), nn.GroupNorm(2, 4), nn.GELU(), nn.AvgPool3d(2)], (3, 5, 5)),
    ],
)
def test_signals_and_volumes(show, layers, shape):
    model = nn.Sequential(*layers())
    y = model(ac.randn(2, 2, *shape, requires_grad=True))
    y += 1
    trace = ac.viz.trace(ac.sin(y.mul_(2)).sum(), model)
    counts = walk(show(trace, "#forward-1.1&sample=1&channel=1&inner=1&slice=1"), trace)
    assert min(counts[kind] for kind in ("formulas", "terms", "windows")) > 0
    assert len(call(show(trace), "walk")) == 2 * (len(model) + 4)
    assert "Conv2d" in trace.graph().pipe("svg", encoding="utf-8")


def test_an_expression_in_the_users_names(show):
    a, b = (ac.tensor(ac.randn(3).numpy(), requires_grad=True, name=name) for name in "ab")
    c = a * b
    c.name = "c"
    trace = ac.viz.trace((ac.tanh(0.1 * c + a) * c).sum())
    assert walk(show(trace, "#forward-1.1"), trace)["formulas"] > 40


def test_cropped_maps_correspond(show):
    model = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1), nn.MaxPool2d(3, 2, 1), nn.Conv2d(2, 2, 3, 2), nn.AvgPool2d(5))
    trace = ac.viz.trace(ac.sin(model(ac.randn(2, 1, 224, 224))).sum(), model)
    page = show(trace, "#forward-1.1&sample=1&channel=1", max_bytes=400_000)
    assert "first channels, rows and columns" in page.inner_text("#held")
    assert walk(page, trace)["winners"] > 0
    for address in "#5", "#forward-2":
        pool = call(show(trace, address, max_bytes=400_000), "allCells", "#mechanism figure")
        narrow, wide = sorted(pool, key=len)[-2:]
        assert 1 < len(narrow) < 112**2 and wide[-1][0][2:] == [2 * i + 1 for i in narrow[-1][0][2:]]
