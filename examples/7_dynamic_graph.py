"""A model whose graph changes with its input: it halves a picture until it is small, however often that takes."""

import numpy as np

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.autograd import Observer, observe


class Pyramid(nn.Module):
    def __init__(self):
        self.first = nn.Conv2d(1, 16, 3, padding=1)
        self.again = nn.Conv2d(16, 16, 3, padding=1)  # its gradient is the sum over however many uses it had
        self.output = nn.Linear(16 * 4 * 4, 10)

    def forward(self, x):
        if x.mean().item() > 0.5:  # a branch on the values: dark ink on a light page
            x = 1 - x
        x = F.relu(self.first(x))
        while x.shape[-1] > 4:  # a loop on the shape
            x = x + F.relu(self.again(x))
            x = F.avg_pool2d(x, 2)
        return self.output(x.flatten(1))


class OpList(Observer):
    def __init__(self):
        self.names = []

    def applied(self, op, inputs, outputs):
        self.names.append(op.name)


def enlarged(digits, size):
    return digits.repeat(size // 8, axis=2).repeat(size // 8, axis=3)


ac.manual_seed(0)
data, model = ac.data.load("digits"), Pyramid()
optimizer, rng = optim.Adam(model.parameters(), lr=0.005), np.random.default_rng(0)
for _ in range(6):
    for x, y in ac.data.DataLoader(data.train, 32, shuffle=True):
        optimizer.zero_grad()
        F.cross_entropy(model(enlarged(x.numpy(), rng.choice([8, 16, 32]))), y).backward()
        optimizer.step()

x, y = data.test.batch()
print(f"{'Input':20}{'ops that ran':>18}{'convolutions':>14}{'test accuracy':>15}")
for size in 8, 16, 32:
    for page, pictures in ("dark", x), ("light", 1 - x):
        with observe(OpList()) as ran:
            logits = model(ac.tensor(enlarged(pictures, size)))
        ops, accuracy = ran.names, (logits.numpy().argmax(axis=1) == y).mean()
        print(f"{f'{size}x{size}, {page} page':20}{len(ops):18}{ops.count('Conv2d'):14}{accuracy:15.1%}")
