from copy import deepcopy
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.training import Diverged

fit = partial(ac.fit, progress=False)
WEIGHTS = np.array([0.2, 3.0, 1.0])


def blobs(count=60, classes=3, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(count) % classes
    return 3 * np.eye(4)[y] + 0.5 * random.standard_normal((count, 4)), y


def net(outputs=3, *last, middle=()):
    ac.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), *middle, nn.Tanh(), nn.Linear(8, outputs), *last).double()


def weights(model):
    return np.concatenate([t.numpy().ravel() for t in model.state_dict().values()])


class Spy(nn.Module):
    """Notes the samples of each batch, which are their own numbers."""

    def __init__(self):
        self.layer, self.seen = nn.Linear(1, 2), []

    def forward(self, x):
        self.seen.append(x.numpy().ravel().astype(int).tolist())
        return self.layer(x)


def batches_seen(make, **options):
    ac.manual_seed(0)
    model = Spy()
    fit(model, (np.arange(10.0)[:, None], np.arange(10) % 2), make(model.parameters()), epochs=2, **options)
    return model.seen


def test_the_optimiser_says_how_many_samples_a_step_takes():
    assert [len(b) for b in batches_seen(optim.SGD)] == [1] * 20
    assert [len(b) for b in batches_seen(partial(optim.MiniBatchGD, batch_size=4))] == [4, 4, 2] * 2
    assert [len(b) for b in batches_seen(optim.BatchGD)] == [10] * 2
    assert [len(b) for b in batches_seen(optim.BatchGD, batch_size=7)] == [7, 3] * 2
    assert [len(b) for b in batches_seen(optim.BatchGD, chunk_size=4)] == [4, 4, 2] * 2


def test_a_data_loader_brings_its_own_settings():
    model, data = Spy(), (np.arange(10.0)[:, None], np.arange(10) % 2)
    fit(model, ac.data.DataLoader(data, 4, drop_last=True), epochs=1)
    assert model.seen == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_the_three_kinds_of_sampling():
    def epochs(sampling):
        return np.reshape(batches_seen(partial(optim.SGD, sampling=sampling)), (2, 10)).tolist()

    assert epochs("sequential") == [list(range(10))] * 2
    first, second = epochs("shuffle")
    assert sorted(first) == sorted(second) == list(range(10)) != first != second
    assert all(len(set(epoch)) < 10 for epoch in epochs("replacement"))


@pytest.mark.parametrize("compile", [False, None])
def test_it_equals_a_hand_written_loop(compile):
    x, y = blobs(50)
    ours, theirs = net(middle=[nn.BatchNorm1d(8)]), net(middle=[nn.BatchNorm1d(8)])
    made = [optim.SGD(m.parameters(), momentum=0.9, sampling="sequential") for m in (ours, theirs)]
    cycles = [optim.lr_scheduler.OneCycleLR(each, 0.3, 21) for each in made]
    history = fit(
        ours, (x, y), made[0], epochs=3, batch_size=8, scheduler=cycles[0], clip_grad_norm=0.5, compile=compile
    )
    for epoch in range(3):
        total = right = 0
        assert history["lr"][epoch] == pytest.approx(cycles[1].get_last_lr()[0])
        for xs, ys in ac.data.DataLoader((x, y), 8):
            made[1].zero_grad()
            loss = F.cross_entropy(output := theirs(xs), ys)
            loss.backward()
            nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
            made[1].step()
            cycles[1].step()
            total, right = total + loss.item() * len(ys), right + (output.argmax(axis=1) == ys).sum().item()
        assert (history["loss"][epoch], history["accuracy"][epoch]) == pytest.approx((total / 50, right / 50))
    np.testing.assert_allclose(weights(ours), weights(theirs), atol=1e-9)


LOSSES = [
    lambda model: F.cross_entropy,
    lambda model: nn.CrossEntropyLoss(reduction="sum"),
    lambda model: nn.CrossEntropyLoss(weight=WEIGHTS, label_smoothing=0.1),
    lambda model: partial(F.nll_loss, weight=WEIGHTS, ignore_index=1),
    lambda model: lambda output, y: F.cross_entropy(output, y, weight=WEIGHTS),
    lambda model: lambda output, y: F.cross_entropy(output, y, reduction="sum") + model[0].weight.square().sum(),
    lambda model: lambda output, y: output.var(axis=0).sum().log(),
]


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.sampled_from(LOSSES), st.integers(3, 30), st.integers(1, 12))
def test_a_gradient_in_chunks_is_the_whole_sets(make_loss, count, chunk):
    x, y = blobs(count)
    y = np.sort(y)  # so that some chunks hold only an ignored or a light class
    model, plain = net(), net()
    fit(model, (x, y), optim.BatchGD(model.parameters(), lr=1), make_loss(model), 1, chunk_size=chunk)
    make_loss(plain)(plain(x), y).backward()
    for after, before in zip(model.parameters(), plain.parameters()):
        np.testing.assert_allclose(before.numpy() - after.numpy(), before.grad.numpy(), atol=1e-10)


def test_both_passes_of_a_users_loss_draw_the_same_masks():
    results = []
    for loss in F.cross_entropy, lambda output, y: F.cross_entropy(output, y):
        model = net(middle=[nn.Dropout(0.5)])
        fit(model, blobs(), optim.BatchGD(model.parameters(), lr=1), loss, 2, chunk_size=7)
        results.append(weights(model))
    np.testing.assert_allclose(*results, atol=1e-12)


def test_a_large_whole_set_is_chunked_unasked():
    model = Spy()
    fit(model, (np.zeros((5000, 1)), np.arange(5000) % 2), optim.BatchGD(model.parameters()), epochs=1)
    assert max(map(len, model.seen)) <= 1024 and sum(map(len, model.seen)) == 5000


def test_batch_norm_runs_unchunked_or_is_refused():
    x, y = blobs(3000)
    model, plain = net(middle=[nn.BatchNorm1d(8)]), net(middle=[nn.BatchNorm1d(8)])
    fit(model, (x, y), optim.BatchGD(model.parameters(), lr=0), epochs=1)
    F.cross_entropy(plain(x), y).backward()
    np.testing.assert_allclose(model[0].weight.grad.numpy(), plain[0].weight.grad.numpy(), atol=1e-12)

    class Functional(nn.Module):
        def forward(self, x):
            return F.batch_norm(x, None, None, training=True)

    for model in net(middle=[nn.BatchNorm1d(8)]), net(middle=[Functional()]):
        with pytest.raises(ValueError, match="batch norm in training mode"):
            fit(model, (x, y), optim.BatchGD(model.parameters()), chunk_size=100)


def test_statistics_can_be_measured_afresh():
    x, y = blobs()
    model = net(middle=[nn.BatchNorm1d(8)])
    fit(model, (x, y), epochs=2)
    ac.training.measure_statistics(model, (x, y), 20)
    np.testing.assert_allclose(model[1].running_mean.numpy(), model[0](x).numpy().mean(axis=0))
    assert (model[1].momentum, model[1].num_batches_tracked.item()) == (0.1, 2)


def test_a_last_batch_of_one_does_not_stop_batch_norm():
    model = net(middle=[nn.BatchNorm1d(8)])
    fit(model, blobs(17), epochs=1, batch_size=8)
    assert model[1].num_batches_tracked.item() == 2


@pytest.mark.parametrize(
    ("outputs", "last", "loss", "levels"),
    [
        (3, [], F.sum_squared_error, (0, 1)),
        (1, [nn.Sigmoid()], F.binary_cross_entropy, (0, 1)),
        (1, [], nn.BCEWithLogitsLoss(), (0, 1)),
        (3, [nn.Sigmoid()], nn.BCELoss(reduction="sum"), (0, 1)),
        (3, [], "cross_entropy", (0, 1)),
        (1, [nn.Tanh()], F.sum_squared_error, (-1, 1)),
        (3, [], nn.SmoothL1Loss(beta=0.5), (0, 1)),
        (3, [], "huber_loss", (0, 1)),
        (3, [nn.ScaledTanh()], nn.MSELoss(), (-1, 1)),
    ],
)
def test_labels_and_written_out_targets_train_alike(outputs, last, loss, levels):
    x, y = blobs(classes=max(outputs, 2))
    rows = np.where(np.eye(3)[y] if outputs == 3 else y[:, None], levels[1], levels[0]).astype(float)
    results = []
    for targets in [y, rows, rows.astype(int)] + [rows.ravel(), 2 * y - 1] * (outputs == 1):
        model = net(outputs, *last)
        history = fit(model, (x, targets), optim.Adam(model.parameters(), 0.05), loss, 8, 20, (x, targets))
        assert history["accuracy"][0] < 0.95 < history["val_accuracy"][-1]
        measured = ac.evaluate(model, (x, targets), loss)
        assert measured == pytest.approx({"loss": history["val_loss"][-1], "accuracy": history["val_accuracy"][-1]})
        results.append(weights(model))
    np.testing.assert_allclose(results, results[:1] * len(results), atol=1e-9)


def test_regression_has_no_accuracy():
    x, _ = blobs()
    model = nn.Linear(4, 1).double()
    history = fit(model, (x, x @ [1, 2, 3, 4.0]), optim.LBFGS(model.parameters()), F.mse_loss, 2)
    assert set(history) == {"loss", "lr"}
    np.testing.assert_allclose(model.weight.numpy(), [[1, 2, 3, 4]], atol=1e-4)


def test_independent_sigmoids_are_scored_one_by_one():
    x, _ = blobs()
    y = (x[:, :2] > 1).astype(float)
    model = net(2)
    expected = ((model(x).numpy() > 0) == y).mean()
    assert ac.evaluate(model, (x, y), F.binary_cross_entropy_with_logits)["accuracy"] == pytest.approx(expected)


@pytest.mark.parametrize("kind", [optim.ConjugateGradient, optim.LBFGS])
def test_closure_optimisers_match_their_own_step(kind):
    x, y = blobs()
    model, plain = net(), net()
    fit(model, (x, y), kind(model.parameters(), max_iter=4), epochs=1, chunk_size=25)

    def closure():
        (loss := F.cross_entropy(plain(x), y)).backward()
        return loss

    kind(plain.parameters(), max_iter=4).step(closure)
    np.testing.assert_allclose(weights(model), weights(plain), atol=1e-8)


def test_early_stopping_keeps_the_best_epoch():
    x, y = blobs()
    noisy = np.where(np.arange(60) % 4, y, (y + 1) % 3)
    model = net()
    history = fit(model, (x, y), optim.Adam(model.parameters(), 0.05), epochs=99, validation=(x, noisy), patience=3)
    assert history.best_epoch == np.argmin(history["val_loss"]) + 1 == len(history["loss"]) - 3
    assert ac.evaluate(model, (x, noisy))["loss"] == pytest.approx(min(history["val_loss"]))


def test_restarts_keep_the_lowest_validation_loss_and_spare_frozen_weights():
    model, held = net(), blobs(30, seed=1)
    frozen = model[0].bias.requires_grad_(False).numpy()
    history = fit(model, blobs(), epochs=2, validation=held, restarts=5)
    assert len(set(history.starts)) == 5
    assert ac.evaluate(model, held)["loss"] == pytest.approx(min(history.starts)) == history["val_loss"][-1]
    np.testing.assert_array_equal(model[0].bias.numpy(), frozen)


def test_choosing_never_reads_the_test_split():
    splits = ac.data.Splits(ac.data.Dataset(*blobs()), None, object(), [], {})
    assert len(fit(net(), splits, epochs=2, restarts=2, patience=1)["val_loss"]) == 2


def test_a_start_that_diverges_is_dropped():
    model = net()
    history = fit(model, blobs(), epochs=1, restarts=2, initialize=lambda m: m[0].weight.assign(np.nan))
    assert history.starts[1] == np.inf and np.isfinite(weights(model)).all()


@pytest.mark.parametrize("epochs", [1, 300])
def test_a_loss_that_is_not_finite_stops_at_sound_weights(epochs):
    x, y = blobs()
    model = nn.Linear(4, 3)
    optimizer = optim.MiniBatchGD(model.parameters(), lr=1e38 if epochs == 1 else 5, momentum=0.5)
    with pytest.raises(Diverged, match="no longer finite.*Lower the learning rate"):
        fit(model, (x, y), optimizer, F.sum_squared_error, epochs)
    assert np.isfinite(F.sum_squared_error(model(x), np.eye(3)[y]).item())
    assert all(np.isfinite(kept["momentum_buffer"].numpy()).all() for kept in optimizer.state.values())


def test_a_nan_in_the_data_is_named():
    x, y = blobs()
    x[25, 0] = np.nan
    model = net()
    with pytest.raises(Diverged, match="step 26 of epoch 1. That batch holds a NaN"):
        fit(model, (x, y), optim.SGD(model.parameters(), sampling="sequential"))


def test_modes_are_respected_and_given_back():
    model = net(middle=[nn.BatchNorm1d(8)])
    model[1].eval()
    fit(model, blobs(), epochs=2, validation=0.2)
    assert model.training and not model[1].training and model[1].num_batches_tracked.item() == 0
    fit(model.eval(), blobs(), epochs=2)
    assert not model.training and model[1].num_batches_tracked.item() == 2


def test_a_users_own_model_loss_and_optimiser_train_alike_compiled_or_not():
    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * 2 if self.calls % 4 == 0 else x

    class SignDescent(optim.Optimizer):
        @ac.no_grad()
        def step(self):
            for p in self.parameters():
                p -= 0.01 * p.grad.sign()

    def own_loss(output, y):
        return F.cross_entropy(output, y) + output.square().mean()

    results = []
    for compile in None, False:
        model = net(middle=[Counting(), nn.BatchNorm1d(8, momentum=None)])
        history = fit(model, blobs(), SignDescent(model.parameters(), {}), own_loss, 3, 10, compile=compile)
        assert (history.compiled, model[1].calls) == (compile is None, 18)
        results.append(weights(model))
    np.testing.assert_allclose(*results, atol=1e-9)


def test_schedules_by_epoch_and_on_epoch(capsys):
    model = net()
    optimizer = optim.Adam(model.parameters(), 0.1)
    schedule = optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    history = ac.fit(model, blobs(), optimizer, batch_size=9, scheduler=schedule, on_epoch=lambda h: len(h["lr"]) == 3)
    assert history["lr"] == [0.1, 0.05, 0.025]
    shown = capsys.readouterr()
    assert not shown.out and shown.err.count("epoch") == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs must be"),
        ({"batch_size": 2.5}, "batch_size must be"),
        ({"loss": "hinge"}, "loss must be"),
        ({"loss": nn.MSELoss}, "loss must be"),
        ({"loss": nn.CrossEntropyLoss(reduction="none")}, "one value"),
        ({"optimizer": optim.Adam}, "optimizer must be"),
        ({"optimizer": optim.Adam(deepcopy(net()).parameters())}, "none of this model's"),
        ({"train": blobs()[0]}, "needs numbers as labels"),
        ({"train": blobs(classes=4)}, "label 3"),
        ({"train": (np.zeros((0, 4)), np.zeros(0))}, "no samples"),
        ({"validation": blobs()[0]}, "validation data needs labels"),
        ({"resume": True}, "needs checkpoint"),
        ({"model": net(1)}, "an output for each class"),
        ({"model": net(1), "loss": nn.BCEWithLogitsLoss()}, "labels 0 and 1"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(**{"model": net(), "train": blobs(), **options})


def test_evaluate_and_predict_take_loaders_and_lists_of_inputs():
    model, x, y = nn.Linear(4, 3), np.random.default_rng(0).random((5, 4), np.float32), np.arange(5) % 3
    assert ac.evaluate(model, ac.data.DataLoader((x, y), 2, shuffle=True)) == ac.evaluate(model, (x, y))
    for count in 1, 2, 3:
        for inputs in list(x[:count]), x[:count].tolist(), list(zip(x[:count], y)):
            np.testing.assert_allclose(ac.predict(model, inputs), model(x[:count]).numpy(), rtol=1e-5)


@pytest.mark.parametrize("fraction", [0, 0.0, 0.5, np.float32(0.5)])
def test_any_number_is_a_fraction_to_validate_on(fraction):
    history = fit(nn.Linear(4, 2), (np.eye(4), np.arange(4) % 2), epochs=1, validation=fraction)
    assert ("val_loss" in history) == bool(fraction)


def test_two_trainings_cannot_share_a_checkpoint(tmp_path):
    train = partial(fit, nn.Linear(4, 2), (np.eye(4), np.arange(4) % 2), checkpoint=tmp_path / "state", resume=True)
    with pytest.raises(ValueError, match="another training"):
        train(epochs=1, on_epoch=lambda history: train(epochs=2))
    assert len(train(epochs=2)["loss"]) == 2


@pytest.mark.parametrize("make_loss", LOSSES[:5])
def test_scoring_in_chunks_gives_the_loss_of_the_whole_set(make_loss):
    model, (x, y) = net(), blobs(3300)
    y = np.sort(y)  # so that a chunk holds only an ignored or a light class
    loss = make_loss(model)
    per_sample = len(y) if getattr(loss, "reduction", None) == "sum" else 1
    assert ac.evaluate(model, (x, y), loss)["loss"] == pytest.approx(loss(model(x), y).item() / per_sample)


@pytest.mark.parametrize("loss", ["cross_entropy", lambda output, y: F.cross_entropy(output, y)])
def test_an_optimiser_made_before_the_head_was_replaced_is_refused(loss):
    model = net()
    optimizer = optim.Adam(model.parameters())
    model[2] = nn.Linear(8, 3).double()
    with pytest.raises(ValueError, match="holds parameters that the model does not.*2.weight"):
        fit(model, blobs(), optimizer, loss)


def test_an_optimiser_may_hold_a_head_and_the_parameters_of_a_loss():
    model, scale = net(), nn.Parameter(np.ones(1))
    optimizer = optim.Adam([*model[2].parameters(), scale])
    fit(model, blobs(), optimizer, lambda output, y: F.cross_entropy(output * scale, y), 1)
    assert scale.item() != 1


@pytest.mark.parametrize("part", ["input", "target"])
@pytest.mark.parametrize("options", [{"patience": 3}, {"restarts": 2}, {}])
def test_a_nan_among_the_validation_samples_is_named(part, options):
    x, y = blobs()
    held = {"input": x.copy(), "target": np.eye(3)[y]}
    held[part][17, 1] = np.nan
    with pytest.raises(ValueError, match=f"NaN in the {part} of sample 17 of the validation data"):
        fit(net(), (x, np.eye(3)[y]), validation=tuple(held.values()), **options)


def test_no_epoch_is_best_where_no_validation_loss_was_finite():
    x, y = blobs()
    with pytest.raises(Diverged, match="validation loss was not finite"):
        fit(net(), (x, y), validation=(x, np.full(60, -100)), patience=2)


class Ending(nn.Module):
    def __init__(self, last):
        self.body, self.last = net(), last

    def forward(self, x):
        return self.last(self.body(x))


@pytest.mark.parametrize(
    ("last", "low"),
    [
        (ac.tanh, -1),
        (nn.ScaledTanh(), -1),
        (nn.Sequential(nn.Tanh(), nn.Dropout(0.1), nn.Flatten()), -1),
        (lambda h: ac.tanh(h) * 0.5, 0),
        (lambda h: ac.tanh(h) / 2, 0),
        (lambda h: ac.sigmoid(2 * h) - 0.5, 0),
    ],
)
def test_the_default_targets_depend_neither_on_spelling_nor_on_what_is_frozen(last, low):
    model, (x, y) = Ending(last), blobs()
    expected = np.mean((ac.predict(model, x) - np.where(np.eye(3)[y], 1, low)) ** 2)
    history = fit(model, (x, y), optim.BatchGD(model.parameters(), 0), "mse_loss", 1, validation=(x, y))
    with ac.no_grad():
        frozen = ac.evaluate(model.requires_grad_(False), (x, y), "mse_loss")
    assert [history["val_loss"][0], frozen["loss"]] == pytest.approx([expected] * 2)


def test_augment_may_change_the_shape_that_the_model_gets():
    x, y = blobs()
    wide = np.hstack([x, x])
    cropped = fit(net(3, nn.Tanh()), (wide, y), loss="mse_loss", epochs=1, augment=lambda x, random: x[:, :4])
    assert cropped == fit(net(3, nn.Tanh()), (x, y), loss="mse_loss", epochs=1)


def test_eval_mode_set_by_on_epoch_does_not_last():
    model = net(middle=[nn.BatchNorm1d(8)])
    fit(model, blobs(), epochs=3, on_epoch=lambda history: model.eval() is None)
    assert model.training and model[1].num_batches_tracked.item() == 3


def test_the_history_holds_gradient_norms_and_the_rates_within_epochs():
    model, plain, (x, y) = net(), net(), blobs()
    model[0].bias.requires_grad_(False)
    optimizer = optim.SGD(model.parameters(), 0.1, sampling="sequential")
    halving = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    history = fit(model, (x, y), optimizer, epochs=2, batch_size=30, scheduler=halving, scheduler_interval="step")
    F.cross_entropy(plain(x[:30]), y[:30]).backward()
    assert {name: len(norms) for name, norms in history.gradient_norms.items()} == {
        "0.weight": 2,
        "2.weight": 2,
        "2.bias": 2,
    }
    assert history.gradient_norms["0.weight"][0] == pytest.approx(np.linalg.norm(plain[0].weight.grad.numpy()))
    assert history.rates == [(0, 0.1), (0.5, 0.05), (1, 0.025), (1.5, 0.0125)]


@pytest.mark.parametrize("augment", [None, lambda x, _: 2 * x])
def test_a_short_training_with_batch_norm_evaluates_as_it_trained(augment):
    x, y = blobs()
    x = 3 + x / 50  # far from the mean of 0 and the variance of 1 with which the statistics start
    seen = x if augment is None else augment(x, None)
    model = net(middle=[nn.BatchNorm1d(8), nn.Dropout(0.1)])
    optimizer = optim.Adam(model.parameters(), lr=0.05)
    history = fit(model, (x, y), optimizer, epochs=5, batch_size=20, validation=(seen, y), augment=augment)
    assert history["val_accuracy"][-1] == ac.evaluate(model, (seen, y))["accuracy"] > 0.95
    assert (model[1].momentum, model[1].num_batches_tracked.item()) == (0.1, 15)


def test_statistics_that_do_no_harm_stay_those_of_a_plain_loop():
    x, y = blobs()
    model, plain = (net(middle=[nn.BatchNorm1d(8)]) for _ in range(2))
    fit(model, (x, y), optim.BatchGD(model.parameters(), lr=0), epochs=1)
    plain(x)
    np.testing.assert_allclose(weights(model), weights(plain))


def test_an_infinity_that_spoils_the_validation_is_named():
    x, y = blobs()
    spoiled = x.copy()
    spoiled[5, 1] = np.inf
    with pytest.raises(ValueError, match="an infinity in the input of sample 5 of the validation data"):
        fit(nn.Linear(4, 3).double(), (x, y), validation=(spoiled, y), patience=3)


def test_saving_a_whole_model_says_what_to_write(tmp_path):
    with pytest.raises(TypeError, match=r"ac.save\(model.state_dict\(\), path\).*model.load_state_dict\(ac.load"):
        ac.save(net(), tmp_path / "model.pth")
