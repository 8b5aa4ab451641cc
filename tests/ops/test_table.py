"""Every row of the table, against PyTorch, central differences and the reference kernels."""

import importlib
import pkgutil
import pydoc
from contextlib import suppress

import numpy as np
import pytest

import autocnn as ac
from autocnn.autograd import Observer, observe
from autocnn.kernels import cpu, reference
from autocnn.kernels.executable import LEAST_ENTRIES
from autocnn.kernels.kernel import like
from autocnn.kernels.symbolic import sketch
from tests.ops.samples import Draw
from tests.ops.table import all_rows, evaluate

ROWS = all_rows()
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:Using padding='same'")


def rows(least_order=0):
    return pytest.mark.parametrize("row", [row for row in ROWS if row.order >= least_order], ids=lambda row: row.code)


class Sample:
    """A row's names for one seed, with the floating-point arrays apart as the inputs."""

    def __init__(self, row, seed, large=False):
        self.row, self.names = row, row.sample(Draw(seed, large))
        self.inputs = {k: v for k, v in self.names.items() if isinstance(v, np.ndarray) and v.dtype.kind == "f"}

    def __call__(self, *tensors, library=ac):
        names = {k: library.tensor(v) if isinstance(v, np.ndarray) else v for k, v in self.names.items()}
        code = self.row.code if library is ac else self.row.torch or self.row.code
        return evaluate(code, library, self.row.helpers | names | dict(zip(self.inputs, tensors)))

    def __repr__(self):
        return repr({name: getattr(value, "shape", value) for name, value in self.names.items()})

    def results(self, make, library=ac, order=1):
        """The output, then its gradients up to `order`. `make` turns each input and each dy into a tensor."""
        inputs = [make(array).requires_grad_() for array in self.inputs.values()]
        found = latest = [self(*inputs, library=library)]
        for remaining in reversed(range(order)):
            if not (latest := [t for t in latest if t is not None and t.requires_grad]):
                break
            seeds = [make(Draw(1).array(*t.shape)).to(t.dtype) for t in latest]
            seeds = [dy * t.cos() for dy, t in zip(seeds, latest)] if remaining else seeds  # so that dy has a past
            latest = library.autograd.grad(latest, inputs, seeds, create_graph=remaining > 0, allow_unused=True)
            found = [*found, *latest]
        return [None if t is None else t.detach().numpy() for t in found]


@rows()
def test_values_and_gradients_match_pytorch(row):
    torch = pytest.importorskip("torch")
    for sample in (Sample(row, seed) for seed in range(2 * row.samples)):
        for ours, theirs in zip(sample.results(ac.tensor), sample.results(torch.tensor, torch), strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-9, 1e-11, err_msg=repr(sample), strict=True)


def confirm(function, inputs, order=1):
    """A passing report may hold tensors that are "unclear". Here, differences must bear out every one."""
    report = ac.gradcheck(function, inputs, order)
    assert {tensor.status for tensor in report.tensors} == {"ok"}, f"{function}\n{report.table()}"


def test_an_unclear_check_is_not_accepted():
    with pytest.raises(AssertionError, match="unclear"):
        confirm(lambda x: (x * 1e18).sin(), [np.array([0.3, 0.7])])  # it changes too fast for any step


@rows(least_order=1)
def test_central_differences(row):
    for sample in (Sample(row, seed) for seed in range(max(2, row.samples // 3))):
        confirm(sample, list(sample.inputs.values()), row.order)


@rows(least_order=1)
def test_central_differences_at_the_size_of_the_tuned_kernels(row):
    sample = Sample(row, 0, large=True)
    confirm(sample, [array.astype(np.float32) for array in sample.inputs.values()])


@rows()
def test_a_compiled_step_gives_the_same(row):
    sample = Sample(row, 0)

    def plain(*inputs):
        inputs = [t.detach().requires_grad_() for t in inputs]
        y = sample(*inputs)
        grads = ac.grad(y.sin().sum(), inputs, allow_unused=True) if y.requires_grad else ()
        return [t.detach() for t in (y, *grads) if t is not None]

    step = ac.compile(plain)
    for call in range(4):
        inputs = [ac.tensor(array * (1 - call / 100), np.float32) for array in sample.inputs.values()]
        for compiled, expected in zip(step(*inputs), plain(*inputs), strict=True):
            np.testing.assert_allclose(compiled, expected, 1e-3, 1e-4, strict=True)
    assert step.replays, step.why_not_replayed


class ReferenceKernels(Observer):
    def forward(self, op, inputs):
        return op.forward(reference, *[t._array for t in inputs])


def laid_out(seed):
    """Makes float32 tensors in any order in memory, some with gaps or running backwards."""
    d = Draw(seed)

    def make(array):
        usual = list(range(array.ndim))
        order = d.pick(usual, usual[:1] + usual[2:] + usual[1:2], usual[2:] + usual[1::-1], d.rng.permutation(usual))
        steps = d.pick(*[[1] * array.ndim] * 3, [d.pick(1, 2, -1) for _ in usual])
        memory = np.full([array.shape[axis] * abs(step) for axis, step in zip(order, steps)], np.nan, np.float32)
        view = memory[(..., *(slice(None, None, step) for step in steps))].transpose(np.argsort(order))
        view[...] = array
        return ac.Tensor(view)

    return make


@rows()
def test_tuned_kernels_match_the_reference_kernels(row):
    for seed in range(row.samples):
        sample = Sample(row, seed, large=True)
        with observe(ReferenceKernels()):
            expected = sample.results(laid_out(seed))
        for tuned, plain in zip(sample.results(laid_out(seed)), expected, strict=True):
            assert (tuned.shape, tuned.dtype) == (plain.shape, plain.dtype)
            assert np.linalg.norm(tuned - plain) <= 1e-5 * np.linalg.norm(plain), sample


def test_the_large_samples_reach_every_tuned_kernel():
    """Otherwise the test above could compare a reference kernel with itself."""
    unreached = set(cpu.TUNED) - {reference.pooled_weight_grad}  # for compiled steps

    class Reach(Observer):
        def applied(self, op, inputs, outputs):
            if op.is_built_in and not op.is_random:
                computation = sketch(op.forward, [like(t) for t in inputs])
                if max((x.size for x in computation.symbols()), default=0) >= LEAST_ENTRIES and cpu.takes(computation):
                    unreached.difference_update(call.function for call in computation.calls)

    with observe(Reach()):
        for row in ROWS:
            for seed in range(4):
                Sample(row, seed, large=True).results(laid_out(seed))
    assert not unreached


@pytest.mark.parametrize(("code", "row"), [pytest.param(code, row, id=code) for row in ROWS for code in row.bad])
def test_bad_inputs(code, row):
    with pytest.raises((TypeError, ValueError, IndexError), match=row.bad[code]):
        evaluate(code, ac, row.helpers | {"z": ac.ones})


def built_in_ops(base=ac.Op):
    for kind in base.__subclasses__():
        is_the_compilers = kind.__module__ == "autocnn.compiler.varying"  # it only runs another op
        if kind.__module__.startswith("autocnn.") and hasattr(kind, "forward") and not is_the_compilers:
            yield f"{kind.__module__}.{kind.__name__}"
        yield from built_in_ops(kind)


def test_our_ops_are_declared_built_in_and_users_subclasses_are_not():
    class Changed(ac.ops.activation.Tanh):
        pass

    undeclared = {name for name in built_in_ops() if not pydoc.locate(name).is_built_in}
    run_other_code = {"Custom", "CustomGrad", "FunctionCall", "AllReduce", "AllGather"}
    assert {name.rpartition(".")[2] for name in undeclared} <= run_other_code
    assert not Changed.is_built_in


def test_every_op_has_a_row():
    for module in pkgutil.walk_packages(ac.__path__, "autocnn."):
        if not module.name.startswith(("autocnn.kernels.", "autocnn.checking.", "autocnn.__main__")):
            importlib.import_module(module.name)
    # The checker's own ops hand on PyTorch's results, and tests/checking covers them.
    without_a_row = {name for name in built_in_ops() if not name.startswith("autocnn.checking.")}

    class Register(Observer):
        def applied(self, op, inputs, outputs):
            without_a_row.discard(f"{type(op).__module__}.{type(op).__name__}")

    with observe(Register()):
        for row in ROWS:
            for seed in range(2):
                with suppress(NotImplementedError):  # a custom op has no second derivative
                    Sample(row, seed).results(ac.tensor, order=2)
    assert not without_a_row
