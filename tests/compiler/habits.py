"""Things that people do in a training step. Each habit is a function of the `Run`, called at one moment of the step.

A habit may return a new loss. Whatever it puts in `run.seen` must be the same with and without compiling.
"""

import contextlib
import copy
import io
import random
import threading
from argparse import Namespace
from collections import deque

import numpy as np

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim

DEBUG = False
BEFORE_FORWARD, AFTER_FORWARD, AFTER_BACKWARD, AFTER_UPDATE = MOMENTS = [], [], [], []


def at(moment):
    return lambda habit: moment.append(habit) or habit


class Config:
    def __init__(self):
        self.values = {"k": 1.0}

    def __getattr__(self, name):
        try:
            return self.__dict__["values"][name]
        except KeyError:
            raise AttributeError(name) from None


class Head(nn.Module):
    def __init__(self):
        self.first, self.second, self.calls = nn.Linear(8, 6), nn.Linear(6, 3), 0

    def forward(self, x):
        self.calls += 1
        return self.second(F.relu(self.first(x)))


class Run:
    """A model, and the Python state around it."""

    def __init__(self, habits, hand_written, dtype):
        ac.manual_seed(0), np.random.seed(0), random.seed(0)
        features = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten()
        head = Head() if hand_written else nn.Sequential(nn.Linear(8, 6), nn.Tanh(), nn.Linear(6, 3))
        self.model = nn.Sequential(nn.Sequential(*features, nn.Dropout(0.2)), head).to(dtype)
        self.average = copy.deepcopy(self.model)
        self.optimizer = optim.SGD(self.model.parameters(), 0.05, momentum=0.5)
        self.schedule = optim.lr_scheduler.StepLR(self.optimizer, 5, 0.8)
        self.habits, self.seen, self.rng = habits, [], np.random.default_rng(0)
        self.t, self.calls, self.updates, self.clears = 0, 0, True, True
        self.weights, self.recent = [1 + n / 100 for n in range(100)], deque([1.0], maxlen=12)
        self.config, self.args, self.event = Config(), Namespace(scale=1.0), threading.Event()
        self.table, self.long_list, self.total = np.ones(10_000), [1.0] * 1000, ac.zeros(())

    def between_calls(self, number):
        self.seen.append(self.t)
        self.config.values["k"] = self.args.scale = self.table[0] = self.long_list[3] = 1 + number / 50
        self.event.set() if number % 5 > 2 else self.event.clear()

    def practise(self, moment):
        for habit in self.habits:
            if habit in moment and (loss := habit(self)) is not None:
                self.loss = loss

    def step(self, x, labels):
        self.calls += 1
        self.x, self.labels = x, labels
        self.practise(BEFORE_FORWARD)
        if self.clears:
            self.optimizer.zero_grad()
        self.output = self.model(self.x)
        self.loss = F.cross_entropy(self.output, labels)
        self.practise(AFTER_FORWARD)
        self.loss.backward()
        self.practise(AFTER_BACKWARD)
        if self.updates:
            self.optimizer.step()
        self.practise(AFTER_UPDATE)
        return self.loss, self.optimizer.param_groups[0]["lr"]


@at(BEFORE_FORWARD)
def accumulates_gradients(run):
    run.clears, run.updates = run.updates, (n := run.calls) and n % 4 == 0


@at(BEFORE_FORWARD)
def adds_numpy_noise(run):
    run.x = run.x + 0.1 * np.random.standard_normal(run.x.shape).astype(run.x.dtype)


@at(BEFORE_FORWARD)
def flips_at_random(run):
    if random.random() < 0.3:
        run.x = ac.flip(run.x, 3)


@at(BEFORE_FORWARD)
def shifts_and_cuts_out_at_random(run):
    shift, row = run.rng.integers(1, 6, 2).tolist()
    run.x = ac.roll(run.x, shift, 3)
    run.x[:, :, row] = 0


@at(BEFORE_FORWARD)
def reseeds(run):
    ac.manual_seed(run.calls % 3)


@at(BEFORE_FORWARD)
def switches_the_mode(run):
    run.model.train(run.calls % 3 > 0)


@at(BEFORE_FORWARD)
def freezes_a_layer(run):
    run.model[0][0].requires_grad_(run.calls % 2 == 0)


@at(BEFORE_FORWARD)
def sets_the_dropout_rate(run):
    run.model[0][5].p = 0.1 + run.calls / 200


@at(BEFORE_FORWARD)
def sets_the_norms_momentum(run):
    run.model[0][1].momentum = 1 / (1 + run.calls)


@at(BEFORE_FORWARD)
def swaps_a_layer(run):
    run.model[0][2] = nn.Tanh() if run.calls > 15 else nn.ReLU()


@at(BEFORE_FORWARD)
def hooks_a_module(run):
    if run.calls == 7:
        run.model[0][0].register_forward_hook(lambda module, x, y: run.seen.append(y.detach().mean()))


@at(BEFORE_FORWARD)
def hooks_a_weight(run):
    if run.calls == 9:
        run.model[0][0].weight.register_hook(lambda grad: run.seen.append("hook") or grad * (1 / run.calls))


@at(BEFORE_FORWARD)
def catches_a_bad_label(run):
    try:
        F.cross_entropy(run.x.reshape(4, -1)[:, :3], run.labels.numpy() + (run.calls % 7 == 0))
    except ValueError as error:
        run.seen.append(str(error))


@at(AFTER_FORWARD)
def branches_on_a_counter(run):
    t = run.t
    run.t = t + 1
    return run.loss * 2 if t % 6 == 5 else run.loss


@at(AFTER_FORWARD)
def branches_on_the_schedule(run):
    return run.loss + run.output.mean() if run.schedule.last_epoch > 10 else None


@at(AFTER_FORWARD)
def branches_on_a_value(run):
    return run.loss * 0.5 if run.loss > 1.1 else None


@at(AFTER_FORWARD)
def branches_on_an_event(run):
    return run.loss / 3 if run.event.is_set() else None


@at(AFTER_FORWARD)
def pops_a_weight(run):
    return run.loss * run.weights.pop(0)


@at(AFTER_FORWARD)
def reads_a_deque(run):
    return run.loss * float(run.recent[-1])


@at(AFTER_FORWARD)
def reads_hidden_settings(run):
    return run.loss * getattr(run.config, "k", 1) * run.config.k / vars(run.args)["scale"]


@at(AFTER_FORWARD)
def reads_large_collections(run):
    return run.loss * float(run.table[0]) * run.long_list[3]


@at(AFTER_FORWARD)
def has_dead_randomness(run):
    if DEBUG:
        run.rng.random()


@at(AFTER_FORWARD)
def anneals_the_smoothing(run):
    return F.cross_entropy(run.output, run.labels, label_smoothing=0.5 / run.calls)


@at(AFTER_FORWARD)
def runs_the_model_again(run):
    return run.loss + (run.model(run.x * 0.5) ** 2).mean()


@at(AFTER_FORWARD)
def penalises_a_gradient(run):
    if run.calls > 6:
        (slope,) = ac.grad(run.loss, list(run.model.parameters())[-2], create_graph=True)
        return run.loss + (slope**2).sum()


@at(AFTER_FORWARD)
def goes_back_twice(run):
    if run.calls % 5 == 0:
        run.loss.backward(retain_graph=True)


@at(AFTER_FORWARD)
def retains_a_gradient(run):
    if run.calls > 8:
        run.output.retain_grad()
        run.seen.append(run.output)


@at(AFTER_FORWARD)
def hooks_the_output(run):
    if run.calls % 2:
        run.output.register_hook(lambda grad: grad.clip(-0.1, 0.1))


@at(AFTER_FORWARD)
def masks_by_value(run):
    return run.loss + 0.01 * run.output[run.output > 0].sum()


@at(AFTER_FORWARD)
def changes_the_loss_in_place(run):
    run.loss += 0.1 * run.output[ac.arange(4), run.labels].mean()


@at(AFTER_FORWARD)
def uses_its_own_op(run):
    cube = ac.custom_op(lambda x: run.seen.append("op") or x**3, lambda grad, x: 3 * x**2 * grad)
    return run.loss + 0.01 * cube(run.output).mean()


@at(AFTER_FORWARD)
def watches_for_anomalies(run):
    with ac.detect_anomaly() if run.calls % 10 == 0 else contextlib.nullcontext():
        return run.loss * 1.5


@at(AFTER_BACKWARD)
def clips(run):
    run.seen.append(nn.utils.clip_grad_norm_(run.model.parameters(), 1 / run.calls))


@at(AFTER_BACKWARD)
def prints(run):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        print(f"{run.calls}: {run.loss.item():.2f}")
    run.seen.append(text.getvalue())


@at(AFTER_BACKWARD)
def skips_large_losses(run):
    run.updates = run.loss.item() < 1.3


@at(AFTER_UPDATE)
def steps_the_schedule(run):
    run.schedule.step()


@at(AFTER_UPDATE)
def keeps_losses(run):
    run.recent.append(run.loss.detach().clip(0.5, 1))
    run.seen.append(run.loss)


@at(AFTER_UPDATE)
def keeps_a_running_total(run):
    run.total = run.total + run.loss.detach()


@at(AFTER_UPDATE)
def counts_hits(run):
    run.seen.append((run.output.argmax(axis=1) == run.labels).sum().item())


@at(AFTER_UPDATE)
def averages_the_weights(run):
    with ac.no_grad():
        for mean, p in zip(run.average.parameters(), run.model.parameters()):
            mean.mul_(1 - 1 / run.calls).add_(p, alpha=1 / run.calls)


@at(AFTER_UPDATE)
def takes_a_snapshot(run):
    if run.calls % 4 == 0:
        run.seen += run.model.state_dict().values()


@at(AFTER_UPDATE)
def updates_a_second_time(run):
    run.optimizer.zero_grad()
    F.cross_entropy(run.model(run.x), run.labels).backward()
    run.optimizer.step()


@at(AFTER_UPDATE)
def reads_from_another_thread(run):
    reader = threading.Thread(target=lambda: run.seen.append((run.loss * run.model[0][0].weight.sum()).item()))
    reader.start()
    reader.join()


HABITS = [habit for moment in MOMENTS for habit in moment]
