"""A model runs on a few samples first, so that one which does not suit the data is refused before anything is saved."""

import numpy as np

from ..autograd import Node, Tensor
from ..data import Dataset
from ..nn import Module
from ..nn.borrowing import borrowed
from ..ops.activation import Sigmoid
from ..training.criterion import Criterion

TAKE_LOGITS = ("cross_entropy", "binary_cross_entropy_with_logits")


def try_out(model: Module, name: str, train: Dataset, criterion: Criterion, batch_size: int) -> tuple[Tensor, float]:
    """Run the model in both modes, and leave it as it was. Return its output and its loss in eval mode."""
    classes, results = len(train.classes or ()), []
    for training, count in (False, 2), (True, min(3, batch_size or 3)):
        x, y = map(Tensor, train.batch([0, -1, 0][:count]))
        with borrowed(model, training=training, undo=True):
            output = model(x)
        if not isinstance(output, Tensor):
            raise ValueError(f"{name} must return one Tensor, not {type(output).__name__}")
        if output.shape not in ([(count, 2), (count, 1), (count,)] if classes == 2 else [(count, classes)]):
            raise ValueError(
                f"{name} gives outputs of shape {output.shape} for a batch of {count}, but there are {classes} classes"
            )
        loss = criterion(output, y).item()
        results.append((output, loss / count if criterion.summed else loss))
    if not output.requires_grad:
        raise ValueError(f"{name} has nothing to train: its output depends on no parameter that requires a gradient")
    return results[0]


def refuse_probabilities(output: Tensor, name: str, loss: str) -> None:
    """A loss that takes logits would squash probabilities a second time, and no answer could ever be confident."""
    scores = output.detach().numpy().reshape(len(output), -1)
    # Checking the sums finds a softmax however it was written.
    is_softmax = scores.shape[1] > 1 and (scores >= 0).all() and np.allclose(scores.sum(axis=1), 1, rtol=0, atol=1e-4)
    node: object = output._node
    while isinstance(node, Node) and node.op.is_view:
        node = node.sources[0]
    is_sigmoid = isinstance(node, Node) and isinstance(node.op, Sigmoid)
    if loss in TAKE_LOGITS and (is_softmax or is_sigmoid):
        raise ValueError(
            f"{name} returns probabilities, but it must return logits, since {loss} makes the probabilities itself; "
            f"remove its last {'Softmax' if is_softmax else 'Sigmoid'}"
        )
