"""The table's rows for the functions that are composed of other ops, and for PyTorch's spellings."""

import autocnn as ac
from tests.ops.samples import along, indexed, maps, one, two
from tests.ops.table import Row


def contracted(d):
    terms, result = d.pick(
        ("bij,bjk", "->bik"), ("ij,kj", ""), ("iij,j", "->i"), ("...i,j...", "->j..."), ("ijk,l", "->lj"), ("i,i", "")
    )
    sizes = {letter: d.size() for letter in "ijkl"} | {"b": 2}
    x, y = (d.array(*(sizes[letter] for letter in term.replace("...", "b"))) for term in terms.split(","))
    return {"x": x, "y": y, "subscripts": terms + result}


def scattered(d):
    rows, columns = d.size() + 1, d.size() + 1
    distinct = d.array(rows, columns).argsort(axis=1)[:, :2]
    return {"x": d.array(rows, columns), "y": d.array(rows, columns), "j": distinct}


def matrix(d):
    return {"x": d.array(d.size() + 2, d.size() + 2), "k": d.pick(-2, 0, 1)}


def values(x):
    return x.detach().numpy()


class SineAndProduct(ac.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a.sin(), a * b

    @staticmethod
    def backward(ctx, d_sine, d_product):
        a, b = ctx.saved_tensors
        return d_sine * a.cos() + d_product * b, d_product * a


ROWS = [
    Row(
        "T.einsum(subscripts, x, y)",
        contracted,
        bad={
            "T.einsum('ij,jk', z(2, 3))": "2 operand",
            "T.einsum('ij', z(2))": "each axis",
            "T.einsum('ij,jk', z(2, 3), z(2, 3))": "'j' has different lengths",
            "T.einsum('ij->k', z(2, 3))": "must appear",
            "T.einsum('i1', z(2, 3))": "only letters",
            "T.einsum(z(2), [0])": "subscripts first",
        },
        samples=9,
    ),
    Row("T.einsum('ij,kj,kl->li', x, x.sin(), x)", matrix),
    Row("(1 + x / 20).prod(axis, keep)", along, bad={"z(2).prod(1)": "axis 1"}),
    Row("(1 + x / 20).cumprod(axis)", along),
    Row("T.diff(x, 2, -1)", maps, bad={"z(2).diff(-1)": "at least 0"}),
    Row("x.sort(dim=axis, descending=keep).values", along, bad={"z(2).sort()": "dim=-1"}),
    Row("x.max(axis, keep).values + x.min(axis, keep)[0]", along, bad={"T.max(z(2), 0.5)": "ac.clip"}),
    Row("x.median(axis, keep).values", along),
    Row("x.std(dim=-1)", maps),
    Row("T.stack(T.meshgrid(x[0], x[:, 1], indexing='xy'))", matrix, bad={"T.meshgrid(z(2), indexing='yx')": "ij"}),
    Row("T.tril(x, k) - 2 * T.triu(x, k)", matrix, bad={"T.tril(z(2))": "matrix"}),
    Row("T.diag(T.diag(x, k), k) + x.trace()", matrix, bad={"T.diag(z(2, 2, 2))": "vector or a matrix"}),
    Row("x.rot90(k)", matrix),
    Row("x.unfold(-1, 2, 2)", maps, bad={"z(2).unfold(0, 3, 1)": "at most 2"}),
    Row("x.repeat(2, 1, 1, 2).split(2, axis)[0]", along, bad={"z(3).split([1, 1])": "add up to 3"}),
    Row("x.narrow(-1, 1, 2)", maps, bad={"z(2).narrow(0, 1, 2)": "2 entries from 1"}),
    Row(
        "T.scatter(x, 1, j, y[:, :2])",
        scattered,
        bad={"z(2).scatter(0, [0.0], 1)": "long", "z(2).scatter(0, [2], 1)": "bounds", "z(2).scatter(0, [0])": "src"},
    ),
    Row(
        "T.scatter_add(x, 1, j // 2, y[:, :2])",
        scattered,
        bad={"z(2).scatter_add(0, [0, 1], z(1))": "at least as large"},
    ),
    Row("T.index_select(x, 1, j[0])", indexed, bad={"z(2).index_select(0, [[0]])": "vector"}),
    Row("T.logaddexp(x, y) + T.lerp(x, y, 0.3)", two()),
    *(Row(f"T.{name}(x)", one("probability")) for name in ["tan", "asin", "acos", "arctan"]),
    Row("T.sinh(x) + T.cosh(2 * x) + T.atanh(x)", one("probability")),
    Row("T.atan2(x, y)", two()),
    Row(
        "x * seeded(T.bernoulli, x) + seeded(T.normal, x * 0, 2)",
        lambda d: {"x": d.probability(d.size(), d.size())},
        "x * like(x, seeded(ac.bernoulli, values(x)).tolist()) + like(x, seeded(ac.normal, values(x) * 0, 2).tolist())",
        bad={"T.bernoulli(z(2) * 2)": "between 0 and 1", "T.normal(0, -z(2))": "at least 0"},
    ),
    Row(
        "x.gather(1, seeded(T.multinomial, x, 2))",
        lambda d: {"x": d.positive(d.size(), d.size() + 1)},
        "x.gather(1, T.tensor(seeded(ac.multinomial, values(x), 2).tolist()))",
        bad={"T.multinomial(z(2), 3)": "replacement=True", "T.multinomial(-z(2), 1)": "softmax"},
    ),
    Row("T.add(*SineAndProduct.apply(x, y))", scattered, "x.sin() + x * y"),
]
