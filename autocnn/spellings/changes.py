from ..autograd import Tensor, as_tensor
from ..ops.creation import rand_like, randn_like
from ..ops.elementwise import clip, divide, multiply
from ..ops.inplace import change
from ..ops.methods import _scaled, add_scaled, subtract_scaled


def _filled(t, value):
    return as_tensor(value, t.dtype).broadcast_to(t.shape).copy()


def _m(function):
    return lambda t, *a, **k: change(t, function, *a, **k)


for _name, _function in {
    "zero_": lambda t: _filled(t, 0),
    "fill_": _filled,
    "copy_": _filled,
    "add_": add_scaled,
    "sub_": subtract_scaled,
    "mul_": multiply,
    "div_": divide,
    "addcmul_": lambda t, a, b, *, value=1: t + _scaled(multiply(a, b), value),
    "addcdiv_": lambda t, a, b, *, value=1: t + _scaled(divide(a, b), value),
    "clamp_": clip,
    "normal_": lambda t, mean=0.0, std=1.0: mean + std * randn_like(t),
    "uniform_": lambda t, a=0.0, b=1.0: a + (b - a) * rand_like(t),
}.items():
    setattr(Tensor, _name, _m(_function))
