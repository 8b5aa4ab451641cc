"""LeNet-5 on MNIST. Writes lenet5.png: the first layer's kernels and some mistakes.

    python examples/2_lenet5_mnist.py [DATA [EPOCHS]]

DATA is a folder of IDX files; by default MNIST is downloaded once. Three epochs are quick, and 16 beat the paper.
"""

import sys

from matplotlib.figure import Figure

import autocnn as ac
from autocnn import optim
from autocnn.training import predict

source = sys.argv[1] if len(sys.argv) > 1 else "mnist"
try:
    data = ac.data.load(source)
except ac.data.DataError as error:
    if source != "mnist":
        sys.exit(str(error))
    print(f"{error}.\nThis run uses the built-in 8x8 digits in place of MNIST.", file=sys.stderr)
    source, data = "digits", ac.data.load("digits")

epochs = int(sys.argv[2]) if len(sys.argv) > 2 else 40 if source == "digits" else 3
ac.manual_seed(0)
model = ac.models.lenet5(len(data.classes), data.train.shape)
print(ac.summary(model, (1, *data.train.shape)))

optimizer = optim.MiniBatchGD(model.parameters(), lr=0.07, momentum=0.9, weight_decay=2e-4, batch_size=64)
steps = len(ac.data.DataLoader(data.train, optimizer.batch_size))
schedule = optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.07, epochs=epochs, steps_per_epoch=steps)
ac.fit(model, data.train, optimizer, epochs=epochs, scheduler=schedule, augment=ac.data.Augment(shift=1))

x, labels = data.test.batch()
answers = predict(model, data.test).argmax(axis=1)
(wrong,) = (answers != labels).nonzero()
print(f"Test error on {source}: {len(wrong) / len(labels):.2%}. On MNIST, LeCun et al. (1998) report 0.95%.")

figure = Figure(figsize=(8, 5), layout="constrained")
kernels, mistakes = figure.subfigures(2, 1, height_ratios=(1, 2.2))
kernels.suptitle("The six kernels of C1")
for axes, kernel in zip(kernels.subplots(1, 6), model.c1.weight.numpy()):
    axes.imshow(kernel[0], cmap="gray")
mistakes.suptitle(f"{min(len(wrong), 30)} of the {len(wrong)} mistakes, as label → answer")
for axes, row in zip(mistakes.subplots(3, 10).flat, wrong):
    axes.imshow(x[row, 0], cmap="gray_r")
    axes.set_title(f"{labels[row]} → {answers[row]}", fontsize=9)
for axes in figure.axes:
    axes.set_axis_off()
figure.savefig("lenet5.png")
