import numpy as np
import pytest

import autocnn as ac
from autocnn import optim

# Each makes a schedule from a module of schedules and an optimiser.
SCHEDULES = {
    "lambda": lambda s, o, **k: s.LambdaLR(o, [lambda t: 0.9**t, lambda t: 1 / (1 + t)], **k),
    "multiplicative": lambda s, o, **k: s.MultiplicativeLR(o, lambda t: 0.95, **k),
    "step": lambda s, o, **k: s.StepLR(o, 4, gamma=0.5, **k),
    "multistep": lambda s, o, **k: s.MultiStepLR(o, [3, 9, 9], **k),
    "exponential": lambda s, o, **k: s.ExponentialLR(o, 0.8, **k),
    "constant": lambda s, o, **k: s.ConstantLR(o, **k),
    "linear": lambda s, o, **k: s.LinearLR(o, 0.1, 0.7, 8, **k),
    "linear to zero": lambda s, o, **k: s.LinearLR(o, 1.0, 0.0, 8, **k),
    "polynomial": lambda s, o, **k: s.PolynomialLR(o, 12, 2, **k),
    "cosine": lambda s, o, **k: s.CosineAnnealingLR(o, 6, eta_min=0.001, **k),
    "warm restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 4, **k),
    "longer restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 3, 2, 0.001, **k),
    "one cycle": lambda s, o, **k: s.OneCycleLR(o, [0.5, 0.2], epochs=5, steps_per_epoch=5, **k),
    "three phases": lambda s, o, **k: s.OneCycleLR(o, 0.5, 25, anneal_strategy="linear", three_phase=True, **k),
    "fixed momentum": lambda s, o, **k: s.OneCycleLR(o, 0.5, 25, pct_start=0.1, cycle_momentum=False, **k),
    "chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o, 0.5, 3), s.ExponentialLR(o, 0.9)]),
    "warm-up": lambda s, o, **k: s.SequentialLR(o, [s.LinearLR(o, 0.1), s.CosineAnnealingLR(o, 15)], [5], **k),
    "plateau": lambda s, o: s.ReduceLROnPlateau(o, patience=1, cooldown=1, factor=0.5, min_lr=[0.02, 0]),
    "plateau, max": lambda s, o: s.ReduceLROnPlateau(o, "max", patience=0, threshold=0.3, threshold_mode="abs"),
}
METRICS = np.random.default_rng(0).random(26).tolist()


def make_optimizer(library, adam):
    groups = [{"params": [library.zeros(1, requires_grad=True)], "lr": lr} for lr in (0.1, 0.03)]
    return library.optim.Adam(groups) if adam else library.optim.SGD(groups, momentum=0.5)


def make(library, name, adam):
    optimizer = make_optimizer(library, adam)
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


def resumed_by_last_epoch(library, name, steps):
    first, optimizer = make(library, name, False), make_optimizer(library, False)
    follow(*first, range(steps))
    optimizer.load_state_dict(first[0].state_dict())
    scheduler = SCHEDULES[name](library.optim.lr_scheduler, optimizer, last_epoch=steps - 1)
    return follow(optimizer, scheduler, range(steps, 24))


@pytest.mark.parametrize("name", [name for name in SCHEDULES if not name.startswith(("chained", "plateau"))])
def test_last_epoch_goes_on_as_if_nothing_had_stopped(name):
    torch = pytest.importorskip("torch")
    unbroken = follow(*make(torch, name, False), range(24))
    for steps in range(1, 14):
        np.testing.assert_allclose(resumed_by_last_epoch(ac, name, steps), unbroken[steps:], 1e-9, 1e-15)
    if name not in ("longer restarts", "warm-up"):  # there PyTorch loses its place
        np.testing.assert_allclose(resumed_by_last_epoch(torch, name, 10), unbroken[10:], 1e-9, 1e-15)


def test_an_optimiser_saved_just_before_a_jump_still_jumps():
    optimizer, scheduler = make(ac, "step", False)
    follow(optimizer, scheduler, range(3))
    assert optim.lr_scheduler.StepLR(optimizer, 4, 0.5, last_epoch=3).get_last_lr() == [0.05, 0.015]


@pytest.mark.parametrize("adam", [False, True])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_may_be_made_after_its_optimiser_is_loaded(name, adam):
    first, optimizer = make(ac, name, adam), make_optimizer(ac, adam)
    follow(*first, range(7))
    optimizer.load_state_dict(first[0].state_dict())
    scheduler = SCHEDULES[name](optim.lr_scheduler, optimizer)
    scheduler.load_state_dict(first[1].state_dict())
    assert follow(optimizer, scheduler, range(7, 24)) == follow(*first, range(7, 24))


@pytest.mark.parametrize("name", ["multistep", "exponential", "cosine", "warm restarts", "warm-up", "plateau"])
def test_pytorchs_state_of_a_schedule_loads(name):
    theirs, ours = make(pytest.importorskip("torch"), name, False), make(ac, name, False)
    follow(*theirs, range(4))
    ours[1].load_state_dict(theirs[1].state_dict())
    np.testing.assert_allclose(follow(*ours, range(4, 24)), follow(*theirs, range(4, 24)), 1e-9)


@pytest.mark.parametrize("name", ["step", "exponential", "plateau, max"])
def test_a_group_added_later_is_scheduled_too(name):
    def rates(library):
        optimizer, scheduler = make(library, name, False)
        optimizer.add_param_group({"params": [library.zeros(1, requires_grad=True)], "lr": 0.7})
        return follow(optimizer, scheduler, range(9))

    np.testing.assert_allclose(rates(ac), rates(pytest.importorskip("torch")), 1e-9)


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
