"""Make the pictures in this folder with autocnn itself: `python docs/images/make.py FASHION_MNIST_FOLDER`.

The screenshots need Playwright and Chromium. Fashion-MNIST is by Zalando Research, under the MIT licence.
"""

import shutil
import sys
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn

HERE = Path(__file__).parent


def keep(name, png):
    """With a palette, a picture takes a third of the room."""
    picture = Image.open(BytesIO(png)).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE).save(
        HERE / name, optimize=True
    )


def briefly_trained(data):
    layers = {"conv1": nn.Conv2d(1, 6, 5), "tanh1": nn.Tanh(), "pool1": nn.MaxPool2d(2)}
    layers |= {"conv2": nn.Conv2d(6, 16, 5), "tanh2": nn.Tanh(), "pool2": nn.MaxPool2d(2)}
    model = nn.Sequential(layers | {"flatten": nn.Flatten(), "dense": nn.Linear(256, 10)})
    ac.fit(model, data.train[:6000], optimizer=ac.optim.Adam(model.parameters(), 0.005), epochs=2, batch_size=64)
    return model


def photograph(trace):
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for name, step, scheme in ("backprop.png", 6, "light"), ("max-pool.png", 7, "dark"):
            size = {"width": 1280, "height": 690}
            page = browser.new_page(
                viewport=size, device_scale_factor=1.5, color_scheme=scheme, reduced_motion="reduce"
            )
            page.set_content(trace.html())
            page.locator("#slider").fill(str(len(trace) + step))  # past the forward pass
            page.select_option("#channel", "2")
            page.evaluate("document.activeElement.blur()")
            page.wait_for_timeout(200)
            keep(name, page.screenshot())


def main(folder):
    ac.manual_seed(0)
    data = ac.data.load(folder)
    model = briefly_trained(data)
    x, y = data.test.batch(slice(8))
    photograph(ac.viz.trace(F.cross_entropy(model(x), y), model, title="LeNet"))
    keep("feature-maps.png", ac.viz.plot_feature_maps(model, x, ["conv1", "pool1", "conv2"], limit=6)._repr_png_())

    x = ac.tensor(3.0, requires_grad=True, name="x")
    h = x * x
    ac.viz.graph(h * h + h).save(HERE / "graph.svg")


if __name__ == "__main__":
    main(sys.argv[1])
