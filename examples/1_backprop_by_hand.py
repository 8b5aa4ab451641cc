"""Backpropagation by hand, in NumPy, beside the engine. docs/backpropagation.md derives each line."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import autocnn as ac
import autocnn.nn.functional as F

rng = np.random.default_rng(0)


def leaves(*arrays):
    return [ac.tensor(array, requires_grad=True) for array in arrays]


def compare(name, by_hand, by_engine):
    by_hand, by_engine = np.ravel(by_hand), by_engine.numpy().ravel()
    largest, gap = abs(by_hand).argmax(), abs(by_hand - by_engine).max()
    print(f"{name:44}{by_hand[largest]:10.5f}{by_engine[largest]:10.5f}{gap:13.0e}")
    assert gap < 1e-12


def slide(kernel, picture):
    """At each position of the kernel, the sum of its products with the picture."""
    return (sliding_window_view(picture, kernel.shape) * kernel).sum(axis=(2, 3))


print(f"{'Gradient (its largest entry)':44}{'by hand':>10}{'engine':>10}{'largest gap':>13}")

# Two layers: tanh hidden units, linear outputs, half the sum of squares. A row is a sample.
x, t, w1, w2 = (rng.normal(size=shape) for shape in [(5, 3), (5, 2), (4, 3), (2, 4)])
z = np.tanh(x @ w1.T)
delta2 = z @ w2.T - t
delta1 = (1 - z**2) * (delta2 @ w2)

W1, W2 = leaves(w1, w2)
F.sum_squared_error(ac.tanh(x @ W1.T) @ W2.T, t).backward()
compare("output weights: delta times input", delta2.T @ z, W2.grad)
compare("hidden weights: delta times input", delta1.T @ x, W1.grad)

# A convolution, given the delta of its output map.
picture, kernel, delta = (rng.normal(size=(size, size)) for size in (6, 3, 4))
X, K, B = leaves(picture[None, None], kernel[None, None], np.zeros(1))
F.conv2d(X, K, B).backward(delta[None, None])
compare("convolution's input: reverse convolution", slide(np.rot90(kernel, 2), np.pad(delta, 2)), X.grad)
compare("kernel: delta slid over the input", slide(delta, picture), K.grad)
compare("bias: the sum of delta", delta.sum(), B.grad)

# The same convolution as a dense layer from 36 pixels to 16, whose connections share 9 weights.
placements = np.array([slide(unit.reshape(3, 3), np.arange(36).reshape(6, 6)).ravel() for unit in np.eye(9, dtype=int)])
dense = np.zeros((16, 36))
dense[np.arange(16), placements] = kernel.reshape(9, 1)  # placements[k, j] is the pixel that weight k joins to output j
unshared = np.outer(delta, picture)
compare("input, through the dense layer", dense.T @ delta.ravel(), X.grad)
compare("kernel: the sum over a weight's connections", unshared[np.arange(16), placements].sum(axis=1), K.grad)

# Pooling over 2x2 blocks.
delta, block = rng.normal(size=(3, 3)), np.ones((2, 2))
winners = picture == np.kron(picture.reshape(3, 2, 3, 2).max(axis=(1, 3)), block)
X_mean, X_max = leaves(picture[None], picture[None])
F.mean_pool2d(X_mean, 2).backward(delta[None])
F.max_pool2d(X_max, 2).backward(delta[None])
compare("mean pooling: Kronecker up-sampling", np.kron(delta, block) / 4, X_mean.grad)
compare("max pooling: delta routed to the winners", np.kron(delta, block) * winners, X_max.grad)
