"""Making, converting and changing tensors."""

import copy
import operator
import pickle

import numpy as np
import pytest

import autocnn as ac
from autocnn import nn


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, "f4"),
        ([[1, 2.5]], "f4"),
        ([], "f4"),
        ([1], "i8"),
        (range(3), "i8"),
        (True, "?"),
        (np.float64(1), "f8"),
        (np.ones(2), "f8"),
        ([np.ones(2)], "f8"),
        (np.ones(2, "u1"), "u1"),
        (np.ones(2, ">f4"), "f4"),
    ],
)
def test_python_floats_become_float32_and_arrays_keep_their_dtype(data, dtype):
    np.testing.assert_array_equal(ac.tensor(data).numpy(), np.array(data, dtype), strict=True)


@pytest.mark.parametrize("dtype", [None, np.float32])
@pytest.mark.parametrize("data", [None, "1.5", [1, None], 1j, {"a": 1}])
def test_only_real_numbers_make_a_tensor(data, dtype):
    with pytest.raises(TypeError, match="real numbers"):
        ac.tensor(data, dtype)


def test_python_floats_keep_their_digits_in_float64():
    assert ac.tensor([0.1], np.float64).item() == 0.1
    assert (ac.ones(1, dtype=np.float64) * [0.1]).item() == 0.1
    assert ac.stack([ac.ones((), dtype=np.float64), 0.1])[1].item() == 0.1


@pytest.mark.parametrize(
    "other",
    [2, 2.5, True, np.float64(2), np.int64(2), np.array(2.0), [1.0, 2.0], np.array([1, 2]), ac.tensor([1, 2])],
    ids=repr,
)
def test_scalars_and_integers_never_widen_float32(other):
    x = ac.tensor([1.0, 2.0], requires_grad=True)
    functions = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow, operator.mod]
    for function in [*functions, np.maximum, np.minimum, lambda a, b: ac.where(x > 1, a, b)]:
        assert function(x, other).dtype == function(other, x).dtype == np.float32


def test_a_gradient_has_its_tensors_dtype():
    x = ac.ones(2, requires_grad=True)
    y = x * np.array([2.0, 3.0])
    y.sum().backward()
    assert (y.dtype, x.grad.dtype) == (np.float64, np.float32)


def test_new_tensors_are_float32_and_seeded():
    def make():
        return [ac.zeros(2), ac.ones(2, 1), ac.randn(3), ac.rand((3,)), ac.eye(2), ac.full(2, 0.5), ac.linspace(0, 1)]

    first = make()
    assert ac.randn(3).tolist() != first[2].tolist()
    ac.manual_seed(0)
    for a, b in zip(first, make()):
        np.testing.assert_array_equal(a.numpy(), b.numpy().astype(np.float32), strict=True)


def test_random_tensors_have_their_distributions():
    normal, uniform = ac.randn(20_000).numpy(), ac.rand(20_000).numpy()
    np.testing.assert_allclose([normal.mean(), normal.std(), uniform.mean()], [0, 1, 0.5], atol=0.02)
    assert 0 <= uniform.min() < uniform.max() < 1
    assert set(ac.randint(2, 5, (200,)).tolist()) == {2, 3, 4}
    order = ac.randperm(50).tolist()
    assert order != sorted(order) == list(range(50))


def test_no_array_that_a_user_holds_is_shared():
    data = np.ones(2, np.float32)
    t = ac.tensor(data)
    given = [data, t.numpy(), np.asarray(t), np.array(t)]
    t.assign(data)
    t.data = data
    for array in given:
        array[:] = 9
    kept = t.numpy()
    assert t.tolist() == [1, 1]
    t.assign(5)
    assert kept.tolist() == [1, 1]


def test_assign_keeps_shape_and_dtype():
    t = ac.zeros(2, 2, requires_grad=True)
    assert t.assign(np.array([1.0, 2.0])) is t
    assert (t.tolist(), t.dtype, t.is_leaf) == ([[1, 2], [1, 2]], np.float32, True)
    with pytest.raises(ValueError, match=r"\(3,\).*\(2, 2\)"):
        t.assign([1, 2, 3])


def test_augmented_assignment_changes_every_name_of_a_tensor():
    p = same = ac.ones(1, requires_grad=True)
    with ac.no_grad():
        p -= 0.25
        p[0] *= 2
    assert p is same
    assert p.item() == 1.5
    for start in p * 1, ac.ones(1):
        t, before = start, start.item()
        t += 1
        assert (t.item(), start.item()) == (before + 1, before + 1)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_copies_keep_the_values_and_leave_the_graph(duplicate):
    p = nn.Parameter([1.0], name="w")
    twin = duplicate(p)
    p.assign(2)
    assert (type(twin), twin.item(), twin.name, twin.requires_grad) == (nn.Parameter, 1, "w", True)
    with pytest.raises(RuntimeError, match="does not require"):
        duplicate(p * 2).backward()
    assert duplicate(p.data).add_(1).item() == 3
    assert p.item() == 2


def test_a_tensor_describes_itself():
    t = ac.tensor([1.0, 2.0], requires_grad=True, name="w")
    assert repr(t) == "tensor([1., 2.], requires_grad=True, name='w')"
    assert f"{t * 2}" == "tensor([2., 4.], op=Multiply)"
    assert repr(ac.tensor(1)) == "tensor(1, dtype=int64)"
    assert (t.shape, t.ndim, t.size, t.size(), t.device) == ((2,), 1, 2, (2,), "cpu")


def test_tensors_are_keys_by_identity_and_have_no_truth_in_bulk():
    a, b = ac.ones(2), ac.ones(2)
    assert len({a, b, a}) == 2
    for convert in bool, float, ac.Tensor.item:
        with pytest.raises(ValueError, match="one"):
            convert(a == b)
    with pytest.raises(TypeError):
        list(a.sum())


@pytest.mark.parametrize(
    "move",
    [
        lambda: ac.tensor(1, device="cuda"),
        lambda: ac.randn(1, device="cuda"),
        lambda: ac.ones(1).to("cuda:0"),
        lambda: ac.ones(1).cuda(),
        lambda: nn.Linear(1, 1).cuda(),
    ],
)
def test_a_missing_device_is_named(move):
    with pytest.raises(ValueError, match="cuda.*not available"):
        move()


def test_empty_tensors_have_empty_gradients():
    x, w = ac.zeros(0, 3, requires_grad=True), ac.ones(3, 2, requires_grad=True)
    ac.concatenate([(x @ w).tanh(), w]).sum().backward()
    assert x.grad.shape == (0, 3)
    assert w.grad.tolist() == [[1, 1]] * 3
