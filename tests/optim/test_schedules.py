import numpy as np
import pytest

import autocnn as ac
from autocnn import optim

# Each makes a schedule from a module of schedules and an optimiser.
SCHEDULES = {
    "lambda": lambda s, o: s.LambdaLR(o, [lambda t: 0.9**t, lambda t: 1 / (1 + t)]),
    "multiplicative": lambda s, o: s.MultiplicativeLR(o, lambda t: 0.95),
    "step": lambda s, o: s.StepLR(o, 4, gamma=0.5),
    "multistep": lambda s, o: s.MultiStepLR(o, [3, 9, 9]),
    "exponential": lambda s, o: s.ExponentialLR(o, 0.8),
    "constant": lambda s, o: s.ConstantLR(o),
    "linear": lambda s, o: s.LinearLR(o, 0.1, 0.7, 8),
    "linear to zero": lambda s, o: s.LinearLR(o, 1.0, 0.0, 8),
    "polynomial": lambda s, o: s.PolynomialLR(o, 12, 2),
    "cosine": lambda s, o: s.CosineAnnealingLR(o, 6, eta_min=0.001),
    "warm restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 4),
    "longer restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 3, 2, 0.001),
    "one cycle": lambda s, o: s.OneCycleLR(o, [0.5, 0.2], epochs=5, steps_per_epoch=5),
    "three phases": lambda s, o: s.OneCycleLR(o, 0.5, 25, anneal_strategy="linear", three_phase=True),
    "fixed momentum": lambda s, o: s.OneCycleLR(o, 0.5, 25, pct_start=0.1, cycle_momentum=False),
    "chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o, 0.5, 3), s.ExponentialLR(o, 0.9)]),
    "warm-up": lambda s, o: s.SequentialLR(o, [s.LinearLR(o, 0.1, total_iters=5), s.CosineAnnealingLR(o, 15)], [5]),
    "plateau": lambda s, o: s.ReduceLROnPlateau(o, patience=1, cooldown=1, factor=0.5, min_lr=[0.02, 0]),
    "plateau, max": lambda s, o: s.ReduceLROnPlateau(o, "max", patience=0, threshold=0.3, threshold_mode="abs"),
}
METRICS = np.random.default_rng(0).random(26).tolist()


def make(library, name, adam):
    groups = [{"params": [library.zeros(1, requires_grad=True)], "lr": lr} for lr in (0.1, 0.03)]
    optimizer = library.optim.Adam(groups) if adam else library.optim.SGD(groups, momentum=0.5)
    return optimizer, SCHEDULES[name](library.optim.lr_scheduler, optimizer)


def follow(optimizer, scheduler, steps):
    values = []
    for step in steps:
        values.append([[g["lr"], *g.get("betas", [g.get("momentum")])] for g in optimizer.param_groups])
        optimizer.step()
        scheduler.step(*[METRICS[step]] * ("Plateau" in type(scheduler).__name__))
    return values


@pytest.mark.parametrize("adam", [False, True])
@pytest.mark.parametrize("name", SCHEDULES)
def test_rates_and_momenta_are_pytorchs(name, adam):
    torch = pytest.importorskip("torch")
    ours, theirs = (follow(*make(library, name, adam), range(24)) for library in (ac, torch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_saved_schedule_goes_on_exactly(name, tmp_path):
    first, second = make(ac, name, True), make(ac, name, True)
    follow(*first, range(7))
    ac.save([part.state_dict() for part in first], tmp_path / "state")
    for part, state in zip(second, ac.load(tmp_path / "state")):
        part.load_state_dict(state)
    assert follow(*second, range(7, 24)) == follow(*first, range(7, 24))


def test_mistakes_are_named():
    optimizer, cycle = make(ac, "one cycle", False)
    with pytest.raises(ValueError, match="made for 25 steps"):
        follow(optimizer, cycle, range(26))
    with pytest.raises(ValueError, match="not of a StepLR"):
        optim.lr_scheduler.StepLR(optimizer, 2).load_state_dict(cycle.state_dict())
    with pytest.raises(ValueError, match="3 values for 2"):
        optim.lr_scheduler.OneCycleLR(optimizer, [1, 2, 3], 10)
    with pytest.raises(TypeError, match="needs an optimiser"):
        optim.lr_scheduler.StepLR(ac.nn.Linear(1, 1), 2)
