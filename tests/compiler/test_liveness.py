"""What can change between calls is either an input of the program, or leads to another program."""

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.compiler.paths import MOST_MISSES

rng = np.random.default_rng(0)
X, LABELS = rng.standard_normal((8, 1, 8, 8), np.float32), rng.integers(0, 3, 8)


class Run:
    def __init__(self, wrap):
        ac.manual_seed(0)
        layers = nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.1), nn.Linear(36, 3)
        self.model, self.weights, self.seen = nn.Sequential(*layers), np.ones(3, np.float32), []
        self.optimizer = optim.SGD(self.model.parameters(), 0.1)
        self.start = self.model.state_dict()
        self.before, self.after = self.optimizer.zero_grad, self.optimizer.step
        self.step = wrap(self.update)

    def update(self, x, labels):
        self.before()
        loss = F.cross_entropy(self.model(x), labels, self.weights)
        loss.backward()
        self.after()
        return loss

    def go(self, times=4):
        return [self.step(X, LABELS) for _ in range(times)]


def both(story):
    """Tell the story with and without compiling. The results must agree; returns the number of replays."""
    outcomes = []
    for wrap in (lambda step: step), ac.compile:
        run = Run(wrap)
        outcomes.append([t.numpy() for t in (*story(run), *run.seen, *run.model.parameters())])
    for got, want in zip(*outcomes, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6)
    return run.step.replays


def setting(name, value):
    return lambda run: run.optimizer.param_groups[0].update({name: value})


LIVE = {
    "rate": setting("lr", 0.3),
    "weight decay": setting("weight_decay", 0.2),
    "captured array": lambda run: run.weights.__setitem__(0, 5),
    "state dict": lambda run: run.model.load_state_dict(run.start),
    "assignment": lambda run: run.model[0].weight.assign(0.1),
    "seed": lambda run: ac.manual_seed(5),
    "dropout rate": lambda run: setattr(run.model[4], "p", 0.5),
    "optimiser": lambda run: setattr(run, "after", optim.SGD(run.model.parameters(), 0.3).step),
    "threads": lambda run: ac.set_num_threads(3),
    "a snapshot": lambda run: run.seen.extend([*run.model.state_dict().values(), run.model[0].weight.grad]),
}
RECORDED_AGAIN = {
    "momentum": setting("momentum", 0.9),
    "eval": lambda run: run.model.eval(),
    "frozen": lambda run: run.model[0].requires_grad_(False),
    "dtype": lambda run: run.model.double(),
    "layer": lambda run: run.model.__setitem__(1, nn.Tanh()),
    "tensor hook": lambda run: run.model[0].weight.register_hook(lambda grad: grad * grad.abs().max().item()),
    "module hook": lambda run: run.model[1].register_forward_hook(lambda m, x, y: run.seen.append(y.detach())),
}


@pytest.mark.parametrize(
    ("change", "replays"),
    [
        pytest.param(change, replays, id=name)
        for changes, replays in ((LIVE, 6), (RECORDED_AGAIN, 4))
        for name, change in changes.items()
    ],
)
def test_a_change_between_calls(change, replays):
    assert both(lambda run: [*run.go(), change(run), *run.go()][5:]) == replays


def test_results_are_not_overwritten_and_gradients_accumulate():
    def story(run):
        run.before = run.after = lambda: None
        return [*run.go(6), run.model[0].weight.grad]

    assert both(story) == 3


def test_a_schedule_and_clipping_inside_the_step():
    def story(run):
        schedule = optim.lr_scheduler.StepLR(run.optimizer, 1, 0.5)
        clip = nn.utils.clip_grad_norm_
        run.after = lambda: (clip(run.model.parameters(), 0.1), run.optimizer.step(), schedule.step())
        return run.go(6)

    assert both(story) == 4


def test_a_hand_written_update():
    def story(run):
        @ac.no_grad()
        def descend():
            for p in run.model.parameters():
                p -= 0.1 * p.grad

        run.after = descend
        return run.go(6)

    assert both(story) == 4


def test_a_step_that_sets_the_mode_or_the_rate_itself():
    def story(run):
        run.before = lambda: (run.model.train(), run.optimizer.zero_grad())
        run.after = lambda: (run.optimizer.step(), run.model.eval())
        losses = run.go()
        run.before = lambda: run.optimizer.param_groups[0].__setitem__("lr", 0.1 * len(run.seen))
        return [*losses, *(run.seen.extend(run.go(1)) or run.seen[-1] for _ in range(4))]

    assert both(story) == 2 + 2


def test_a_bad_label_is_named_and_changes_nothing():
    run = Run(ac.compile)
    run.go()
    before = run.model[0].weight.numpy()
    with pytest.raises(ValueError, match="label 7"):
        run.step(X, np.full(8, 7))
    np.testing.assert_array_equal(run.model[0].weight.numpy(), before)


def test_a_users_op_runs_at_every_replay():
    calls = []
    cube = ac.custom_op(lambda x: calls.append(1) or x**3, lambda grad, x: 3 * x**2 * grad)

    @ac.compile
    def slope(x):
        return ac.grad(cube(x.requires_grad_()).sum(), x)[0]

    for n in range(5):
        np.testing.assert_allclose(slope(np.float32([n, 2])).numpy(), [3 * n**2, 12])
    assert (len(calls), slope.replays) == (5, 3)


def test_variables_that_the_step_names():
    scale, offsets = 2.0, np.zeros(2)
    step = ac.compile(lambda x: x * scale + np.exp(offsets))
    for n in range(12):
        scale, offsets[:] = 2.0 + n // 4, n // 8
        np.testing.assert_allclose(step(np.ones(2)).numpy(), scale + np.exp(offsets))
    assert step.replays == 10


def test_results_do_not_share_an_arguments_memory():
    step, x = ac.compile(lambda x, **more: {"same": x, "views": [x[::2], x.T, more["y"]]}), np.zeros(4, np.float32)
    results = [step(x, y=x) for _ in range(4)]
    x[:] = 1
    assert not any(t.numpy().any() for result in results for t in (result["same"], *result["views"]))


def test_a_result_that_awaits_backward_keeps_its_graph():
    model = ac.compile(nn.Linear(3, 1))
    for _ in range(4):
        model(np.ones((1, 3))).backward()
    assert model.bias.grad.item() == 4


def test_a_mask_may_choose_any_number_of_entries():
    step = ac.compile(lambda x: x[x > 0].mean())
    for n in 1, 1, 1, 3:
        assert step(np.arange(n + 1.0)).item() == (n + 1) / 2


def test_recordings_are_bounded():
    step = ac.compile(lambda x: x + 1)
    for size in range(1, 3 * MOST_MISSES):
        step(np.zeros(size))
    assert len(step._paths.root.branches) <= MOST_MISSES


def test_an_exact_start_gives_the_replays_bits():
    def losses(restart):
        run = Run(lambda step: ac.compile(step, exact_start=True))
        first = run.go(3)
        run.step = ac.compile(run.update, exact_start=True) if restart else run.step
        return [t.numpy().tobytes() for t in (*first, *run.go(3), *run.model.parameters())]

    assert losses(True) == losses(False)


def test_inference_follows_the_weights_that_it_prepares():
    layers = nn.Conv2d(1, 6, 3), nn.Conv2d(6, 32, 1), nn.Conv2d(32, 64, 3), nn.Flatten(), nn.Linear(64 * 12 * 12, 3)
    model, x = nn.Sequential(*layers), rng.standard_normal((1, 1, 16, 16), np.float32)
    predict, optimizer = ac.compile(ac.no_grad(model)), optim.SGD(model.parameters(), 0.01)

    @ac.compile
    def train(x):
        optimizer.zero_grad()
        F.cross_entropy(model(x), LABELS[:1]).backward()
        optimizer.step()

    for _ in range(8):
        np.testing.assert_allclose(predict(x).numpy(), model(x).numpy(), rtol=1e-4, atol=1e-5)
        train(x)
    assert (predict.replays, train.replays) == (6, 6)
