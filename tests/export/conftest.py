import numpy as np
import pytest

import autocnn as ac


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Exports a model, checks the file against the standard, and gives an ONNX Runtime session."""
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1

    def export(model, example):
        ac.export_onnx(model, example, path)
        onnx.checker.check_model(path, full_check=True)
        return runtime.InferenceSession(path, options)

    return export


@pytest.fixture(scope="session")
def reproduces(exported):
    """Asserts that ONNX Runtime agrees with a model, at batch sizes that the export never ran."""

    def check(model, shape, batches=(1, 7), dtype=np.float32, tolerance=1e-5):
        def batch(size):
            return (np.random.default_rng(size).normal(size=(size, *shape)) * 2).astype(dtype)

        session = exported(model, batch(2))
        for size in batches:
            x = batch(size)
            with ac.no_grad():
                wanted = (model.eval() if isinstance(model, ac.nn.Module) else model)(ac.tensor(x))
            wanted = wanted if isinstance(wanted, tuple | list) else [wanted]
            for number, (got, t) in enumerate(zip(session.run(None, {"input": x}), wanted, strict=True)):
                values = t.numpy()
                scale = float(np.abs(values[np.isfinite(values)]).max(initial=0))
                note = f"output {number} at batch {size}"
                np.testing.assert_allclose(got, values, 0, tolerance * scale, err_msg=note, strict=True)

    return check
