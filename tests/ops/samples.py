"""Generated shapes, settings and values for the rows of the table."""

import numpy as np


class Draw:
    """Seeded choices. `large` ones are past the size at which the tuned kernels take over, and straddle a vector."""

    def __init__(self, seed, large=False):
        self.rng, self.large = np.random.default_rng(seed), large

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def flag(self):
        return self.pick(False, True)

    def pair(self, *choices):
        first = self.pick(*choices)
        return first, self.pick(first, self.pick(*choices))

    def size(self):
        return self.pick(33, 48, 64, 70, 129) if self.large else self.pick(1, 2, 3, 4)

    def channels(self):
        return self.pick(1, 3, 6, 16, 17, 32, 40, 64) if self.large else self.pick(1, 2, 3)

    def maps(self, channels=None, least=(1, 1)):
        channels = channels or self.channels()
        rows, columns = (n + (self.pick(3, 6, 7, 12, 15) if self.large else self.pick(0, 1, 2, 3)) for n in least)
        return self.pick(1, 2) + self.large * (1500 // (channels * rows * columns)), channels, rows, columns

    def shape(self):
        shapes = [(self.size(), self.size()), self.maps(), (self.size() ** 2,)]
        return self.pick(*shapes) if self.large else self.pick(*shapes, ())

    def array(self, *shape):
        return np.asarray(self.rng.standard_normal(shape))

    def positive(self, *shape):
        return np.asarray(self.rng.uniform(0.3, 2, shape))

    def probability(self, *shape):
        return np.asarray(self.rng.uniform(0.05, 0.95, shape))

    def broadcastable(self, shape):
        fewer = shape[self.rng.integers(len(shape) + 1) :]
        return self.pick(shape, tuple(self.pick(1, n) for n in fewer))


def one(kind="array"):
    return lambda d: {"x": getattr(d, kind)(*d.shape())}


def two(first="array", second="array"):
    def sample(d):
        shape = d.shape()
        shapes = [shape, d.broadcastable(shape)][:: d.pick(1, -1)]
        return {"x": getattr(d, first)(*shapes[0]), "y": getattr(d, second)(*shapes[1])}

    return sample


def maps(d):
    return {"x": d.array(*d.maps(least=(3, 3)))}


def along(d):
    return maps(d) | {"axis": d.pick(0, 1, 2, -1), "keep": d.flag()}


def reduced(d):
    if d.pick(True, False, False):
        return {"x": d.array(d.size() + 1, d.size() + 1), "axes": d.pick(0, -1, (0, 1)), "keep": d.flag()}
    return maps(d) | {"axes": d.pick(2, (0, 2, 3), (0, 2, 3), (2, 3), (-1, 0), (0, 1, 2, 3)), "keep": d.flag()}


def product(d):
    n, k, m = d.size(), d.size(), d.size()
    a, b = d.pick(*[((n, k), (k, m))] * 3, ((k,), (k, m)), ((n, k), (k,)), ((k,), (k,)), ((2, 1, n, k), (3, k, m)))
    return {"x": d.array(*a), "y": d.array(*b)}


def dense(d):
    batch, k, m = d.pick((d.size(),), (d.size(),), (1,), (), (2, d.size())), d.size() * 3, d.pick(d.size(), 10)
    return {"x": d.array(*batch, k), "w": d.array(m, k), "b": d.pick(d.array(m), None)}


def convolution(d):
    kernel, stride, dilation, groups = d.pair(1, 2, 3, 3, 5), d.pair(1, 1, 2, 3), d.pair(1, 1, 1, 2), d.pick(1, 1, 2)
    padding = d.pick(d.pair(0, 1, 2, 3), d.pair(0, 1), "same" if stride == (1, 1) else "valid")
    ins, outs, span = d.channels(), d.channels() * groups, [(k - 1) * step + 1 for k, step in zip(kernel, dilation)]
    arrays = {"x": d.array(*d.maps(ins * groups, span)), "w": d.array(outs, ins, *kernel)}
    return arrays | {"b": d.pick(d.array(outs), None), "s": stride, "p": padding, "dilation": dilation, "g": groups}


def three_by_three(d):
    """The commonest convolution, with enough channels for Winograd's algorithm."""
    ins, outs = d.pair(16, 32, 48, 64) if d.large else d.pair(1, 2)
    x = d.array(d.pick(8, 13) if d.large else 1, ins, *d.maps(ins, (3, 3))[2:])
    return {"x": x, "w": d.array(outs, ins, 3, 3), "b": d.array(outs), "p": d.pick(0, 1, 1, 2)}


def transposed(d):
    kernel, stride, groups = d.pair(1, 2, 3, 4), d.pair(1, 2, 3), d.pick(1, 1, 2)
    ins, outs = d.channels() * groups, d.channels()
    arrays = {"x": d.array(*d.maps(ins, (3, 3))), "w": d.array(ins, outs, *kernel), "b": d.array(outs * groups)}
    extra = tuple(d.pick(*range(step)) for step in stride)
    return arrays | {"s": stride, "p": d.pair(0, 1), "extra": extra, "g": groups, "dilation": d.pair(1, 1, 2)}


def pool(d):
    kernel, dilation = d.pair(1, 2, 2, 3, 4), d.pair(1, 1, 2)
    x = d.array(*d.maps(least=[(k - 1) * step + 1 for k, step in zip(kernel, dilation)]))
    padding = tuple(d.pick(0, k // 2) for k in kernel)
    settings = {"k": kernel, "s": d.pick(None, d.pair(1, 2, 3)), "p": padding, "dilation": dilation, "ceil": d.flag()}
    return {"x": d.pick(x, x, x, x[0]), "count_pad": d.flag(), "divisor": d.pick(None, None, 3)} | settings


def normalised(d):
    shape = d.pick(d.maps(least=(2, 2)), d.maps(least=(2, 2)), (d.size() + 2, d.size()), (3, d.size(), d.size()))
    statistics = {"mean": d.array(shape[1]).tolist(), "var": d.positive(shape[1]).tolist()}
    return {"x": d.array(*shape) + 1, "w": d.array(shape[1]), "b": d.array(shape[1])} | statistics


def classified(d):
    batch, classes, *places = shape = d.size() + 1, d.size() + 1, *d.pick((), (), (2, 3))
    labels = d.rng.integers(classes, size=(batch, *places))
    ignored = d.pick(-100, 1)
    labels.flat[0], labels.flat[1] = 0, d.pick(0, ignored)
    settings = {"weight": d.pick(None, d.positive(classes).tolist()), "smoothing": d.pick(0, 0, 0.1)}
    return {"x": d.array(*shape), "labels": labels, "ignored": ignored, "how": d.pick("mean", "sum", "none")} | settings


def soft(d):
    names = {name: value for name, value in classified(d).items() if name not in ("labels", "ignored")}
    return names | {"y": d.probability(*names["x"].shape)}


def compared(first):
    def sample(d):
        shape = d.size(), d.size()
        settings = {"how": d.pick("mean", "sum", "none"), "weight": d.pick(None, d.positive(shape[1]).tolist())}
        return {"x": getattr(d, first)(*shape), "y": d.probability(*shape)} | settings

    return sample


def indexed(d):
    rows, columns = d.size() + 1, d.size() + 1
    indices = {"i": d.rng.integers(-rows, rows, 5), "j": d.rng.integers(columns, size=(rows, 3))}
    return {"x": d.array(rows, columns), "mask": d.array(rows, columns) > -0.5} | indices


def updated(d):
    shape = d.shape()
    return {"w": d.array(*shape), "g": d.array(*shape), "m": d.array(*shape), "v": d.positive(*shape)}
