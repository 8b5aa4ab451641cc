"""A small U-Net labels each pixel as a disc, a square or the background, in noisy pictures drawn here.

It writes segmentation.png: test pictures, their true masks, and the predicted ones.
"""

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim

SIZE, STEPS, CLASSES = 32, 300, ["background", "disc", "square"]
COLOURS = ac.tensor([[0.1, 0.1, 0.1], [0.95, 0.6, 0.1], [0.2, 0.6, 0.95]])


def draw(count):
    """Both shapes are equally bright, so a pixel's class shows only in the outline around it."""
    pixels = ac.stack(ac.meshgrid(ac.arange(SIZE), ac.arange(SIZE), indexing="ij"))
    masks = ac.zeros(count, SIZE, SIZE, dtype=ac.long)
    # The points near a centre form a disc or, measured by their largest coordinate, a square.
    for label, norm, size in (1, 2, 5), (2, ac.inf, 4):
        centres, radii = 6 + 20 * ac.rand(count, 2, 1, 1), size + 2 * ac.rand(count, 1, 1)
        masks[(pixels - centres).norm(norm, dim=1) < radii] = label
    return (masks[:, None] > 0) + 0.2 * ac.randn(count, 1, SIZE, SIZE), masks


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([block(1, 8), block(8, 16)])
        self.bottom = nn.Sequential(block(16, 32), block(32, 32))
        self.up = nn.ModuleList([block(32 + 16, 16), block(16 + 8, 8)])
        self.output = nn.Conv2d(8, len(CLASSES), 1)

    def forward(self, x):
        skipped = []  # the way down finds what is there, and these maps remember exactly where
        for layer in self.down:
            skipped.append(layer(x))
            x = F.max_pool2d(skipped[-1], 2)
        x = self.bottom(x)
        for layer in self.up:
            x = layer(ac.cat([F.interpolate(x, scale_factor=2), skipped.pop()], dim=1))
        return self.output(x)


ac.manual_seed(0)
model = UNet()
optimizer = optim.Adam(model.parameters(), lr=0.01)
schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
for _ in range(STEPS):
    pictures, masks = draw(16)
    optimizer.zero_grad()
    F.cross_entropy(model(pictures), masks).backward()
    optimizer.step()
    schedule.step()

pictures, masks = draw(100)
with ac.no_grad():
    predicted = model.eval()(pictures).argmax(dim=1)
overlaps = {}
for label, name in enumerate(CLASSES):
    found, true = predicted == label, masks == label
    overlaps[name] = ((found & true).sum() / (found | true).sum()).item()
    print(f"{name:12}intersection over union {overlaps[name]:.2f}")

rows = [pictures[:8].expand(-1, 3, -1, -1), *(COLOURS[m[:8]].permute(0, 3, 1, 2) for m in (masks, predicted))]
ac.viz.save_image(ac.cat(rows).repeat_interleave(3, dim=2).repeat_interleave(3, dim=3), "segmentation.png", pad_value=1)
