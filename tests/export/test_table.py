"""Every row of the table of ops exports. Each built-in op has a row there, so a new op without an ONNX form fails."""

import numpy as np
import pytest

import autocnn as ac
from autocnn.autograd import Observer, observe
from autocnn.export import ExportError
from tests.ops.samples import Draw
from tests.ops.table import all_rows, evaluate

# Updates and gradients, which no forward pass in eval mode runs, and the ops that run Python of their own.
NOT_FORWARD = {"SgdStep", "AdamStep", "RuleStep", "RunningAverage", "PooledWeightGrad", "AllGather", "AllReduce"}


class Watcher(Observer):
    """Finds what the manual says that a graph cannot hold."""

    excused = False

    def applied(self, op, inputs, outputs):
        self.excused |= op.is_random or not op.is_built_in or op.name in NOT_FORWARD


@pytest.mark.parametrize("row", all_rows(), ids=lambda row: row.code)
def test_a_row_exports_and_onnx_runtime_agrees(row, exported):
    names = row.sample(Draw(0, False))
    floats = {name: v for name, v in names.items() if isinstance(v, np.ndarray) and v.dtype.kind == "f"}
    flat = np.concatenate([np.zeros(1), *floats.values()], axis=None, dtype=np.float32)[None]

    def model(x):
        """The row's inputs are cut from the first sample. x is a second output, for a row that has no inputs."""
        given, start = {name: ac.tensor(v) if isinstance(v, np.ndarray) else v for name, v in names.items()}, 1
        for name, v in floats.items():
            given[name] = x[0, start : start + v.size].reshape(v.shape).clone()
            start += v.size
        return evaluate(row.code, ac, row.helpers | given), x

    with np.errstate(all="ignore"), ac.no_grad():
        with observe(Watcher()) as watcher:
            wanted = model(ac.tensor(flat))[0].numpy()
        try:
            session = exported(model, flat)
        except ExportError:
            if watcher.excused:
                return
            raise
    np.testing.assert_allclose(session.run(None, {"input": flat})[0], wanted, 1e-4, 1e-5, strict=True)
