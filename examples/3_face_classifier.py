"""The face classifier: five folds of 200 small pictures, then a scan of a photograph. Writes faces.png.

It needs scikit-image, which ships the pictures (cut from Labeled Faces in the Wild) and the photograph (NASA's).
"""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from skimage import color, data, exposure, transform

import autocnn as ac
from autocnn import optim


def in_colour(grey):
    return np.float32(grey)[..., None, :, :].repeat(3, axis=-3)


def train(model, x, t, epochs):
    """Online descent on the squared error, as the network was published, with a rate that falls to zero."""
    optimizer = optim.SGD(model.parameters(), lr=0.01)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    ac.fit(model, (x, t), optimizer, "sum_squared_error", epochs, scheduler=schedule, progress=False)


def scan(model, grey):
    """The output for a 48x48 window at every second pixel. The hidden units are a convolution, so one pass does all."""
    with ac.no_grad():
        hidden = model[:5](in_colour(grey))
        return model[6:](hidden.transpose(1, 2, 0)).numpy()[..., 0]


ac.manual_seed(0)
x = in_colour(transform.resize(data.lfw_subset(), (200, 48, 48)))
t = np.repeat(np.float32([[1], [-1]]), 100, axis=0)  # the first 100 are faces
rng, models, accuracies = np.random.default_rng(0), [ac.models.face_net() for _ in range(5)], []
for model, held_out in zip(models, rng.permutation(200).reshape(5, 40)):
    train(model, np.delete(x, held_out, axis=0), np.delete(t, held_out, axis=0), epochs=15)
    accuracies.append(np.mean(np.sign(model(x[held_out]).numpy()) == t[held_out]))
print("Folds:", *(f"{accuracy:.1%}" for accuracy in accuracies), f"\nMean accuracy: {np.mean(accuracies):.1%}")

# A scan meets thousands of backgrounds, and 100 are too few to learn from. So each network in turn scans photographs
# that hold no face, its false alarms join the training set, and it trains on.
faceless = data.coffee(), data.rocket(), data.stereo_motorcycle()[0]
greys = [exposure.equalize_hist(transform.rescale(color.rgb2gray(each), s)) for each in faceless for s in (0.2, 0.4)]
greys += [1 - grey.T for grey in greys]  # turned negatives give as many backgrounds again
x, t = np.r_[x, x[:100, ..., ::-1]], np.r_[t, t[:100]]  # a mirrored face is a face
for model in models:
    for grey in greys:
        for top, left in 2 * rng.permutation(np.argwhere(scan(model, grey) > 0))[:10]:
            x, t = np.r_[x, [in_colour(grey[top : top + 48, left : left + 48])]], np.r_[t, t[100:101]]
    train(model, x, t, epochs=8)

# All five networks find a face, in windows of several sizes, while their false alarms differ. So they vote.
photograph, sides, votes = data.astronaut(), (96, 108, 120), 0
for side in sides:
    grey = transform.rescale(color.rgb2gray(photograph), 48 / side)
    outputs = np.mean([scan(model, grey) for model in models], axis=0)
    by_centre = transform.resize(outputs, np.subtract(photograph.shape[:2], side))
    votes += np.pad(by_centre, side // 2, constant_values=-1) / len(sides)
row, column = np.unravel_index(votes.argmax(), votes.shape)
print(f"The likeliest face is at x={column}, y={row}, with a mean output of {votes.max():.2f}")

figure, side = Figure(figsize=(9.5, 4.4), layout="constrained"), np.mean(sides)
picture, heat = figure.subplots(1, 2)
picture.imshow(photograph)
picture.add_patch(Rectangle((column - side / 2, row - side / 2), side, side, fill=False, color="lime", linewidth=2))
picture.set_title("The best window")
figure.colorbar(heat.imshow(votes, cmap="coolwarm", vmin=-1, vmax=1), label="+1 is a face")
heat.set_title("The mean output, by the window's centre")
figure.savefig("faces.png")
