"""Problems on which the full-batch optimisers are compared with SciPy's. Run it to print the table."""

import numpy as np
from scipy.optimize import minimize

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import optim

METHODS = {"CG": optim.ConjugateGradient, "L-BFGS-B": optim.LBFGS}
TOLERANCE = 1e-5  # on the gradient's largest entry; SciPy's default

_rng = np.random.default_rng(0)
_axes = np.linalg.qr(_rng.normal(size=(20, 20)))[0]
_hessian = _axes * np.logspace(0, 4, 20) @ _axes.T
_x = _rng.uniform(-1, 1, (40, 2))
_t = np.sin(2 * _x[:, :1]) + _x[:, 1:] ** 2


def rosenbrock(w):
    return (100 * (w[1:] - w[:-1] ** 2) ** 2 + (1 - w[:-1]) ** 2).sum()


def quadratic(w):
    return (w - 1) @ _hessian @ (w - 1) / 2


def network(w):
    hidden = ac.tanh(_x @ w[:8].reshape(2, 4) + w[8:12])
    return F.sum_squared_error(hidden @ w[12:16].reshape(4, 1) + w[16], _t) + 0.05 * (w @ w)


PROBLEMS = {
    "Rosenbrock, 2 variables": (rosenbrock, np.array([-1.2, 1])),
    "Rosenbrock, 10 variables": (rosenbrock, np.zeros(10)),
    "quadratic, condition 1e4": (quadratic, np.zeros(20)),
    "2-4-1 tanh network": (network, _rng.normal(size=17) / 2),
}


def by_scipy(method, loss, start):
    """The minimum's loss, and the gradient evaluations that it took."""

    def loss_and_gradient(values):
        w = ac.tensor(values, requires_grad=True)
        value = loss(w)
        return value.item(), ac.grad(value, w)[0].numpy()

    options = {"gtol": TOLERANCE} | ({} if method == "CG" else {"ftol": 0})
    result = minimize(loss_and_gradient, start, jac=True, method=method, options=options)
    assert result.success, result.message
    return result.fun, result.nfev


def by_autocnn(method, loss, start):
    w, calls = ac.tensor(start, requires_grad=True), []
    optimizer = METHODS[method]([w], tolerance_grad=TOLERANCE)

    def closure():
        calls.append(loss(w))
        calls[-1].backward()
        return calls[-1]

    for _ in range(200):
        optimizer.step(closure)
        if abs(w.grad.numpy()).max() <= TOLERANCE:
            return loss(w).item(), len(calls)
    raise AssertionError(f"{method} did not converge")


if __name__ == "__main__":
    for name, problem in PROBLEMS.items():
        counts = (solve(method, *problem)[1] for method in METHODS for solve in (by_autocnn, by_scipy))
        print("", name, *counts, "", sep=" | ")
