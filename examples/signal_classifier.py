"""A 1-D network tells sine, square and sawtooth waves apart, at any pitch and phase and under noise."""

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.utils.data import DataLoader, TensorDataset

WAVES = {
    "sine": lambda phase: ac.sin(2 * ac.pi * phase),
    "square": lambda phase: ac.sign(phase - 0.5),
    "sawtooth": lambda phase: 2 * phase - 1,
}


def record(count, length):
    """Signals of shape (count, 1, length), all equally loud, and their labels."""
    periods, labels = 16 + 32 * ac.rand(count, 1), ac.randint(len(WAVES), (count,))
    phase = (ac.arange(length) / periods + ac.rand(count, 1)) % 1
    signals = ac.stack([wave(phase) for wave in WAVES.values()])[labels, ac.arange(count)]
    signals /= signals.std(dim=1, keepdim=True)
    return (signals + 0.3 * ac.randn(count, length))[:, None], labels


ac.manual_seed(0)
model = nn.Sequential(
    nn.Conv1d(1, 16, 9), nn.BatchNorm1d(16), nn.ReLU(), nn.MaxPool1d(2),
    nn.Conv1d(16, 16, 5, dilation=2), nn.BatchNorm1d(16), nn.ReLU(),
    nn.AdaptiveAvgPool1d(1), nn.Flatten(),  # the mean over time, so a signal may have any length
    nn.Linear(16, len(WAVES)),
)  # fmt: skip
optimizer = optim.Adam(model.parameters(), lr=0.01)
loader = DataLoader(TensorDataset(*record(960, 128)), batch_size=32, shuffle=True)
for _ in range(5):
    for signals, labels in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(signals), labels).backward()
        optimizer.step()

accuracies = {}
for length in 64, 128, 512:
    signals, labels = record(300, length)
    with ac.no_grad():
        _, predicted = model.eval()(signals).max(1)
    accuracies[length] = (predicted == labels).mean().item()
    print(f"{length:4} samples a signal: {accuracies[length]:.1%} right")
