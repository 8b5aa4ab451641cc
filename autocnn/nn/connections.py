"""Connection tables: which input maps each output map of a convolution reads."""

from typing import Any

import numpy as np

Table = tuple[tuple[int, ...], ...]


def read_table(table: Any, inputs: int, outputs: int) -> Table:
    """Rows of map numbers, or an (outputs, inputs) matrix of flags, as sorted rows of map numbers."""
    try:
        if isinstance(table, dict | set):  # whose order is not that of the output maps
            raise TypeError
        rows = [np.array([*row]) for row in (table.tolist() if hasattr(table, "tolist") else table)]
    except (TypeError, ValueError):
        raise TypeError("a table is a list of rows, one per output map, such as [[0, 1], [1, 2]]") from None
    if len(rows) != outputs:
        mend = "; transpose it" if len(rows) == inputs and all(len(row) == outputs for row in rows) else ""
        raise ValueError(f"the table needs one row for each of the {outputs} output maps, and has {len(rows)}{mend}")
    if _are_flags(rows, inputs):
        rows = [np.flatnonzero(row) for row in rows]
    for j, row in enumerate(rows):
        if row.size == 0:
            problem = "connects no input map"
        elif row.ndim != 1 or row.dtype.kind not in "iu":
            problem = f"must hold whole map numbers, or one flag for each of the {inputs} input maps"
        elif row.min() < 0 or row.max() >= inputs:
            problem = f"names a map that does not exist: the inputs are 0 to {inputs - 1}"
        elif len(set(row)) < len(row):
            problem = "names a map twice"
        else:
            continue
        raise ValueError(f"row {j} of the table, {row.tolist()}, {problem}")
    return tuple(tuple(sorted(row.tolist())) for row in rows)


def _are_flags(rows: list[np.ndarray], inputs: int) -> bool:
    if not all(row.shape == (inputs,) and np.isin(row, (0, 1)).all() for row in rows):
        return False
    # Rows that all read [0], or all [0, 1], are map numbers: as flags they would leave map 0 unread.
    return not all(row.dtype.kind in "iu" and row.tolist() == [*range(inputs)] for row in rows)
