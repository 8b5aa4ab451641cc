"""A batch of pictures as one picture."""

import numpy as np
import pytest
from PIL import Image

import autocnn as ac


def test_pictures_lie_row_by_row_between_borders():
    pictures = ac.arange(1.0, 7.0, requires_grad=True).reshape(3, 1, 1, 2)
    expected = [[9] * 7, [9, 1, 2, 9, 3, 4, 9], [9] * 7, [9, 5, 6, 9, 9, 9, 9], [9] * 7]
    for given in pictures, list(pictures), list(pictures[:, 0].numpy()):
        assert ac.viz.make_grid(given, nrow=2, padding=1, pad_value=9).tolist() == [expected] * 3
    assert ac.viz.make_grid(pictures[0, 0]).tolist() == [[[1, 2]]] * 3


@pytest.mark.parametrize(
    ("options", "row"),
    [({}, [0, 0.25, 0.5, 1]), ({"scale_each": True}, [0, 1, 0, 1]), ({"value_range": (0, 2)}, [0, 0, 0.5, 1])],
)
def test_normalize(options, row):
    pictures = ac.tensor([-1.0, 0, 1, 3]).reshape(2, 1, 1, 2)
    assert ac.viz.make_grid(pictures, padding=0, normalize=True, **options)[0, 0].tolist() == row


def test_a_saved_picture_is_rounded_and_clipped(tmp_path):
    for values in ac.tensor([[-1, 0.5, 2]]), np.array([[0, 128, 255]], np.uint8):
        ac.viz.save_image(values, tmp_path / "grid.png")
        with Image.open(tmp_path / "grid.png") as image:
            assert np.asarray(image).tolist() == [[[0] * 3, [128] * 3, [255] * 3]]
    with pytest.raises(ValueError, match="channels, not 8"):
        ac.viz.save_image(ac.ones(8, 8, 3), tmp_path / "grid.png")
