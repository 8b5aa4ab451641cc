"""Classify a photograph with an ImageNet ResNet-18, then teach it new classes by training only its head.

    pip install 'autocnn[pretrained]' scikit-image
    python examples/pretrained_resnet.py [PHOTOGRAPH]

The weights (timm/resnet18.a1_in1k, 47 MB) are downloaded once; the sample photographs are scikit-image's.
"""

import sys

import numpy as np
from PIL import Image
from skimage import data

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.models.resnet import imagenet_batch

ac.manual_seed(0)
rng = np.random.default_rng(0)
model = ac.models.resnet18(pretrained=True).eval()

photograph = Image.open(sys.argv[1]) if sys.argv[1:] else data.chelsea()
with ac.no_grad():
    probabilities = model(imagenet_batch([photograph])).softmax(1).numpy()[0]
for label in np.argsort(-probabilities)[:3]:  # 281 to 285 are the house cats
    print(f"ImageNet class {label}: {probabilities[label]:.1%}")

# A new task: which photograph is a patch from? We train on the left halves and test on the right ones.
photographs = [data.chelsea(), data.coffee(), data.rocket()]


def features(side, count):
    """The body stays frozen, so each patch passes through it only once."""
    patches, labels = [], np.arange(len(photographs)).repeat(count)
    for label in labels:
        half = np.array_split(photographs[label], 2, axis=1)[side]
        top, left = rng.integers(np.subtract(half.shape[:2], 160))
        patches.append(half[top : top + 160, left : left + 160])
    with ac.no_grad():
        return model.features(imagenet_batch(patches, size=96)), labels


(x, labels), (x_test, labels_test) = features(0, 12), features(1, 8)
model.fc = nn.Linear(512, len(photographs))
optimizer = optim.Adam(model.fc.parameters(), lr=0.01)
for step in range(51):
    optimizer.zero_grad()
    loss = F.cross_entropy(model.fc(x), labels)
    if step % 25 == 0:
        accuracy = (model.fc(x_test).argmax(axis=1) == labels_test).mean()
        print(f"step {step}: loss {loss:.4f}, test accuracy {accuracy:.0%}")
    loss.backward()
    optimizer.step()
