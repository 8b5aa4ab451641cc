"""`autograd.Function`, with the same classes run on both libraries."""

import numpy as np
import pytest

import autocnn as ac


def functions(T):
    class Cube(T.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale):
            ctx.x, ctx.scale = x, scale
            return x**3 * scale

        @staticmethod
        def backward(ctx, dy):
            return dy * 3 * ctx.x**2 * ctx.scale, None

    class Several(T.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            y, signs = x.exp(), x.sign()
            ctx.save_for_backward(y, None)
            ctx.mark_non_differentiable(signs)
            return y, x.argmax(), x.sum().float(), signs, "text"

        @staticmethod
        def backward(ctx, dy, _, d_total, d_signs, d_text):
            assert d_text is None
            return dy * ctx.saved_tensors[0] + d_total + d_signs

    class Reverse(T.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.view_as(x)

        @staticmethod
        def backward(ctx, dy):
            return -dy

    class Rectify(T.autograd.Function):
        @staticmethod
        def forward(ctx, x, calls):
            calls += 1
            ctx.mark_dirty(x)
            ctx.save_for_backward(x.clamp_(min=0))
            return x

        @staticmethod
        def backward(ctx, dy):
            assert ctx.needs_input_grad == (True, False)
            dx = dy.clone()
            dx[ctx.saved_tensors[0] <= 0] = 0
            return dx, None

    class Apart(T.autograd.Function):
        @staticmethod
        def forward(x):
            return T.from_numpy(np.sin(x.detach().numpy()))

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)

        @staticmethod
        def backward(ctx, dy):
            return dy * ctx.saved_tensors[0].cos()

    return {function.__name__: function.apply for function in (Cube, Several, Reverse, Rectify, Apart)}


X = np.array([0.5, -1.0, 2.0])


@pytest.mark.parametrize(
    "code",
    [
        "y = Cube(x, 2.0)",
        "y = Several(x)[0]",
        "a, place, total, signs, text = Several(x); y = a * total * signs + place + signs.requires_grad + len(text)",
        "y = Reverse(x * x)",
        "y = x * 2; calls = T.zeros(1); Rectify(y, calls); y = y + calls",
        "y = Apart(x)",
        "y = Cube(x.detach(), 2.0) * x",
    ],
)
def test_values_and_two_derivatives_match_pytorch(code, torch):
    def results(T):
        names = functions(T) | {"T": T, "x": T.tensor(X, requires_grad=True)}
        exec(code, names)
        (first,) = T.autograd.grad(names["y"].sin().sum(), names["x"], create_graph=True)
        (second,) = T.autograd.grad(first.square().sum(), names["x"])
        return [t.detach().numpy() for t in (names["y"], first, second)]

    np.testing.assert_allclose(results(ac), results(torch), rtol=1e-6)


def test_the_checker_and_the_viewer_name_the_function():
    named = functions(ac)
    assert ac.gradcheck(lambda x: named["Cube"](x, 2.0), X, order=2).ok
    report = ac.gradcheck(lambda x: named["Reverse"](named["Cube"](x, 2.0)), X, raise_exception=False)
    assert [failure.op for failure in report.failures] == ["Reverse"]
    assert "Cube" in ac.viz.graph(named["Cube"](ac.tensor(X, requires_grad=True), 2.0).sum()).source


def test_a_compiled_step_gives_the_same_gradients():
    w, cube = ac.tensor(X, requires_grad=True), functions(ac)["Cube"]
    step = ac.compile(lambda x: ac.grad(cube(w * x, 2.0).sum(), w)[0])
    for scale in 1.0, 2.0, 3.0, 4.0:
        np.testing.assert_allclose(step(ac.tensor(np.full(3, scale))), 6 * X**2 * scale**3)


def test_mistakes_are_named():
    class Forgetful(ac.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale):
            return x * scale

        @staticmethod
        def backward(ctx, dy):
            return dy

    x = ac.ones(1, requires_grad=True)
    with pytest.raises(ValueError, match="Forgetful returned 1 gradient.*2 argument"):
        Forgetful.apply(x, 2).backward()
    with pytest.raises(TypeError, match=r"Forgetful\.apply"):
        Forgetful()(x, 2)
