"""Small trainings. Run with commit 7071a18, this wrote each one's checkpoint at a Ctrl-C, and its final weights."""

import signal
from contextlib import suppress
from pathlib import Path

import numpy as np

import autocnn as ac
from autocnn import nn, optim
from autocnn.optim import lr_scheduler as schedules

FOLDER = Path(__file__).parent


def warm_up(optimizer):
    parts = [schedules.ExponentialLR(optimizer, 1.5), schedules.MultiStepLR(optimizer, [1])]
    return schedules.SequentialLR(optimizer, parts, [2])


TRAININGS = {
    "cycle": (optim.AdamW, lambda optimizer: schedules.OneCycleLR(optimizer, 0.1, 1200)),
    "warm-up": (lambda parameters: optim.SGD(parameters, 0.01, momentum=0.5), warm_up),
    "plateau": (optim.Adam, lambda optimizer: schedules.ReduceLROnPlateau(optimizer, patience=0, threshold=0.9)),
}


def train(name, checkpoint, **options):
    ac.manual_seed(0)
    random = np.random.default_rng(0)
    x, y = random.random((640, 3)), random.integers(2, size=640)
    model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2), nn.Tanh()).double()
    make_optimizer, make_schedule = TRAININGS[name]
    optimizer = make_optimizer(model.parameters())
    options = {"scheduler": make_schedule(optimizer), "checkpoint": checkpoint, "progress": False, **options}
    ac.fit(model, (x[:600], y[:600]), optimizer, "mse_loss", 4, 2, (x[600:], y[600:]), **options)
    return model


class Interrupting(ac.training.Checkpoint):
    """Presses Ctrl-C so that the training stops within its fourth epoch."""

    epochs = 0

    def due(self, epoch_ended):
        self.epochs += epoch_ended
        if self.epochs == 3 and epoch_ended:
            signal.raise_signal(signal.SIGINT)
        return False


if __name__ == "__main__":
    for name in TRAININGS:
        with suppress(KeyboardInterrupt):
            train(name, Interrupting(FOLDER / f"{name}.checkpoint"))
        ac.save(train(name, None).state_dict(), FOLDER / f"{name}.safetensors")
