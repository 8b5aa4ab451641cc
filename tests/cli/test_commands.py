import json
import shutil
import tracemalloc
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import autocnn as ac
from autocnn.cli import COMMANDS, folder, report, scores

OWN = """
from pathlib import Path
from autocnn import nn
Path("ran").touch()

class Net(nn.Module):
    def __init__(self, num_classes, in_channels=1):
        self.layer = nn.Linear(in_channels * 130, num_classes)

    def forward(self, x):
        return self.layer(x.flatten(1))

ready = nn.Sequential(nn.Flatten(), nn.Linear(390, 2))
wide = lambda: Net(5, 3)
narrow = lambda: Net(2)
number = lambda: 3
needy = lambda depth: Net(2)
frozen = lambda: Net(2, 3).requires_grad_(False)
normed = lambda: nn.Sequential(Net(2, 3), nn.BatchNorm1d(2))
soft = lambda: nn.Sequential(Net(2, 3), nn.Softmax(1), nn.Dropout())
squashed = lambda: nn.Sequential(Net(1, 3), nn.Sigmoid(), nn.Flatten(0))

class ByHand(Net):
    def forward(self, x):
        scores = super().forward(x).exp()
        return scores / scores.sum(axis=1, keepdims=True)

class Pair(Net):
    def forward(self, x, y):
        return x

class Idle(nn.Module):
    pass
"""


def contents(path):
    return {file.name: file.read_bytes() for file in Path(path).iterdir()}


def test_the_main_job(autocnn):
    result = autocnn.json("train")
    assert result["test_accuracy"] >= 0.98 and result["train_samples"] == 1438 and result["seconds"] > 0
    assert result["classes"] == list("0123456789") and "epoch 1/" in autocnn.err
    assert set(contents("runs/digits")) - {folder.RUN_LOCK} == set(folder.FILES)
    assert b"CrossEntropy" in contents("runs/digits")["backward.svg"]
    model = ac.models.cnn()
    model.load_state_dict(ac.load("runs/digits/model.safetensors"))
    assert result["parameters"] == sum(p.size for p in model.parameters())
    assert ac.evaluate(model, ac.data.load("digits").test)["accuracy"] == result["test_accuracy"]
    measured = autocnn.json("evaluate", "runs/digits", "digits")
    assert (measured["accuracy"], measured["samples"]) == (result["test_accuracy"], 359)


def test_a_seed_repeats_and_each_run_gets_its_own_folder(quick):
    for seed in 1, 1, 2:
        quick("train", "--epochs", 1, "--seed", seed)
    first, again, other = (contents(f"runs/digits{end}")["model.safetensors"] for end in ("", "-2", "-3"))
    assert first == again != other


@pytest.mark.parametrize(
    "options",
    [
        "--epochs 20 --flip --shift 1",
        "--model convnet --epochs 2",
        "--model lenet5 --epochs 4",
        "--model face_net",
        "--model mlp --loss mse_loss --lr 0.001 --epochs 20",
        "--model mlp --loss binary_cross_entropy_with_logits --epochs 3 --clip 1",
        "--optimizer sgd --epochs 2 --sampling replacement",
        "--optimizer minibatch --epochs 4 --size 8 --channels 1",
        "--optimizer batch --epochs 12 --lr 0.02",
        "--optimizer adam --epochs 4 --restarts 2 --patience 2",
        "--optimizer cg --model mlp --epochs 1",
        "--optimizer lbfgs --epochs 1",
        "--optimizer lbfgs --epochs 1 --model convnet",
    ],
)
def test_pictures_to_predictions(quick, pictures, options):
    assert quick.json("train", pictures, "--out", "run", *options.split())["test_accuracy"] == 1
    files = [str(shutil.copy(pictures / name / "0.png", f"{n}.png")) for n, name in enumerate(["top", "bottom"])]
    shutil.rmtree(pictures)
    predictions = quick.json("predict", "run", *files)["predictions"]
    assert [(p["file"], p["label"]) for p in predictions] == list(zip(files, ["top", "bottom"]))
    assert all(0.5 < p["probability"] <= 1 for p in predictions)


def test_evaluating_on_the_training_data_says_so(quick, pictures):
    assert quick.json("train", pictures, "--epochs", 1, "--test-fraction", 0)["test_accuracy"] is None
    assert quick.json("evaluate", "runs/pictures", pictures)["samples"] == 40 and "trained on" in quick.err


def test_evaluating_on_the_runs_own_data_gives_the_held_out_figure_too(quick, pictures):
    trained = quick.json("train", pictures, "--epochs", 1, "--lr", 0, "--test-fraction", 0.35)
    held_out = quick.json("evaluate", "runs/pictures", pictures)["held_out"]
    assert (held_out["accuracy"], held_out["samples"]) == (trained["test_accuracy"], 14)


def test_a_run_remembers_how_its_data_is_read(quick, pictures):
    rows = [f"{file.relative_to(pictures)};{int(file.parent.name == 'top')}" for file in pictures.glob("*/*")]
    Path("sheet.csv").write_text("\n".join(rows), "utf-8")
    Path("names.txt").write_text("low\nhigh\n", "utf-8")
    (pictures / "top/0.png").write_bytes(b"")
    archive = shutil.make_archive("pets", "zip", pictures)
    words = ["train", archive, "--labels", "sheet.csv", "--class-names", "names.txt", "--out", "run", "--epochs", 3]
    assert "--skip-broken" in quick.refuses(*words)
    assert quick.json(*words, "--skip-broken")["classes"] == ["low", "high"] and "0.png" in quick.err
    assert quick.json("train", "--out", "run", "--resume", "--epochs", 4)["epochs"] == 4
    high = quick.json("evaluate", "run", archive)["by_class"]["high"]
    assert (high["accuracy"], high["samples"]) == (1, 19)
    assert len(quick.json("predict", "run", pictures, "--skip-broken")["predictions"]) == 39


def test_scoring_thousands_of_classes_keeps_memory_flat():
    model, peaks = ac.nn.Sequential(ac.nn.Flatten(), ac.nn.Linear(1024, 2000)), []
    for count in 500, 500, 2500:
        data = ac.data.Dataset(np.zeros((count, 1, 32, 32), np.float32), np.arange(count) % 2000)
        tracemalloc.start()
        chosen, likelihoods = scores.probabilities(model, data, {"settings": {"loss": "cross_entropy"}})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    expected = np.exp(bias := model[1].bias.detach().numpy()) / np.exp(bias).sum()
    np.testing.assert_allclose(likelihoods[:2000, scores.TRUE], expected, rtol=1e-5)
    assert (chosen == bias.argmax()).all() and peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize("name", ["Net", "ready"])
def test_a_run_never_runs_a_users_file_by_itself(quick, pictures, name):
    Path("own.py").write_text(OWN)
    quick("train", pictures, "--model", f"own.py:{name}", "--out", "run", "--epochs", 3, "--restarts", 2)
    Path("ran").unlink()
    for words in ("predict", "run", pictures), ("evaluate", "run", pictures), ("train", "--out", "run", "--resume"):
        assert "name it again with --model" in quick.refuses(*words)
    assert not Path("ran").exists()
    assert quick.json("evaluate", "run", pictures, "--model", f"own.py:{name}")["accuracy"] == 1
    assert "another model" in quick.refuses("evaluate", "run", pictures, "--model", "own.py:wide")


def test_training_starts_from_given_weights(quick):
    start = ac.models.mlp(shape=(1, 8, 8)).state_dict()
    ac.save(start, "start.safetensors")
    quick("train", "--model", "mlp", "--weights", "start.safetensors", "--lr", 0, "--epochs", 1, "--out", "run")
    assert contents("run")["model.safetensors"] == Path("start.safetensors").read_bytes()


@pytest.mark.parametrize(("first", "then"), [(25, 1), (1, 25)])
def test_the_default_model_takes_its_weights_from_a_run_of_any_length(quick, pictures, first, then):
    quick("train", pictures, "--epochs", first, "--out", "old")
    quick("train", pictures, "--epochs", then, "--out", "new", "--weights", "old", "--lr", 0)
    old, new = (ac.load(f"{name}/model.safetensors") for name in ("old", "new"))
    assert old.keys() == new.keys() and np.array_equal(old["0.weight"].numpy(), new["0.weight"].numpy())
    assert "more than a model's weights" in quick.refuses("train", pictures, "--weights", "old/checkpoint.safetensors")


def test_runs_among_the_pictures_are_no_class(quick, pictures, monkeypatch):
    monkeypatch.chdir(pictures)
    quick.refuses("train", ".", "--model", "vgg", "--out", "a/b/c")
    assert "part of the data" in quick.refuses("train", ".", "--out", "top")
    for out in (), (), ("--out", "mine"), ("--out", "top/deep/run"), ():
        result = quick.json("train", ".", "--epochs", 1, *out)
        assert (result["classes"], result["train_samples"]) == (["bottom", "top"], 32)
        shutil.copy("top/0.png", Path(result["run"], folder.CURVES))
    assert len(quick.json("predict", "mine", ".")["predictions"]) == 40
    assert "this is a run" in quick.refuses("train", "mine", "--resume")


def test_resuming_finds_the_run_of_this_data_among_namesakes(quick, pictures):
    shutil.copytree(pictures, "other/pictures")
    for data in pictures, "other/pictures":
        quick("train", data, "--epochs", 1)
    assert quick.json("train", pictures, "--resume")["run"] == str(Path("runs/pictures"))


def test_a_model_that_prints_leaves_the_json_whole(quick, pictures):
    Path("own.py").write_text(OWN + "print('hello')")
    for words in ("train", pictures, "--out", "run", "--epochs", 1), ("predict", "run", pictures):
        assert quick.json(*words, "--model", "own.py:Net") and "hello" in quick.err


def test_a_run_is_never_overwritten_unasked(quick, pictures):
    quick("train", "--epochs", 1, "--out", "run")
    before = contents("run")
    for words, message in [
        ((), "already holds a run"),
        (("missing", "--overwrite"), "no such file"),
        (("--resume", "--lr", 0.5), "started with --lr 0.01"),
        (("--resume", "--model", "mlp"), "another model"),
        (("--resume", pictures), "other classes"),
    ]:
        assert message in quick.refuses("train", "--out", "run", *words)
    with folder.claimed(Path("run"), may_exist=True, made=[]):
        assert "another training" in quick.refuses("train", "--out", "run", "--overwrite")
    assert contents("run") == before
    quick("train", "--out", "run", "--resume")
    assert contents("run")["model.safetensors"] == before["model.safetensors"]
    assert quick.json("train", "--out", "run", "--resume", "--epochs", 3)["epochs"] == 3
    assert "epoch 1/" not in quick.err and "epoch 2/3" in quick.err
    Path("run/notes.txt").write_text("mine")
    assert quick.json("train", pictures, "--out", "run", "--overwrite", "--epochs", 1)["classes"] == ["bottom", "top"]
    assert Path("run/notes.txt").read_text() == "mine"


def test_divergence_is_one_message_and_leaves_finite_weights(quick):
    assert "no longer finite" in quick.refuses("train", "--optimizer", "sgd", "--lr", 1e38, "--out", "run")
    assert all(np.isfinite(t.numpy()).all() for t in ac.load("run/model.safetensors").values())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nowhere", "nowhere: no such file"),
        ("--model vgg", "no model 'vgg'"),
        ("--model gone.py:Net", "gone.py: No such file"),
        ("--model own.py:Nope", "named 'Nope'"),
        ("--model broken.py:Net", "broken.py, line 2: NameError"),
        ("--model typo.py:Net", "typo.py, line 1: SyntaxError"),
        ("pictures --model own.py:wide", "there are 2 classes"),
        ("pictures --model own.py:narrow", "own.py, line 11"),
        ("pictures --model own.py:frozen", "nothing to train"),
        ("pictures --model own.py:normed --optimizer sgd", "more than one value"),
        ("pictures --model own.py:soft", "must return logits"),
        ("pictures --model own.py:ByHand", "must return logits"),
        ("pictures --model own.py:squashed --loss binary_cross_entropy_with_logits", "remove its last Sigmoid"),
        ("--class-names a,b", "labels 0 to 1"),
        ("--class-names nowhere", "nor a UTF-8 file"),
        ("--labels own.py", "goes with a folder"),
        ("--model own.py:Pair", "own.py: TypeError"),
        ("--model own.py:Idle", "no forward method"),
        ("pictures --pixel-range 0 1", "state their own pixel range"),
        ("--model own.py:number", "not an autocnn.nn.Module"),
        ("--model own.py:needy", "'depth'"),
        ("--model convnet --size 4", "at least 8x8"),
        ("--epochs 0", "at least 1"),
        ("--lr nan", "not a number"),
        ("--shift 8", "out of sight"),
        ("--size big", "joined by x"),
        ("--momentum 0.5", "is for --optimizer sgd"),
        ("--weights own.py", "own.py: damaged"),
        ("--out own.py", "is a file"),
        ("--device cuda", "not available"),
    ],
)
def test_a_mistake_is_one_message_and_leaves_no_run(autocnn, pictures, words, message):
    for name, text in ("own", OWN), ("broken", "\nNet = Oops"), ("typo", "def"):
        Path(f"{name}.py").write_text(text)
    assert message in autocnn.refuses("train", *words.split())
    assert not Path("runs").exists()


def test_damaged_and_newer_runs_are_refused(quick, pictures):
    quick("train", pictures, "--epochs", 1, "--out", "run")
    description, weights = json.loads(Path("run/run.json").read_text()), contents("run")["model.safetensors"]
    assert "not a run" in quick.refuses("predict", pictures, pictures)
    Path("run/model.safetensors").write_bytes(weights[:-10])
    assert "model.safetensors: damaged" in quick.refuses("predict", "run", pictures)
    Path("run/checkpoint.safetensors").write_bytes(weights)
    assert "not a checkpoint" in quick.refuses("train", "--out", "run", "--resume")
    for change, message in (
        ({"format_version": 2}, "upgrade"),
        ({"classes": 3}, "damaged"),
        ({"classes": ["one"]}, "damaged"),
        ({"settings": {}}, "damaged"),
    ):
        Path("run/run.json").write_text(json.dumps(description | change))
        assert message in quick.refuses("predict", "run", pictures)


@pytest.mark.parametrize("count", [3, 40])
def test_the_report_keeps_text_as_text_and_ranks_the_mistakes(count):
    class Reader(HTMLParser):
        tags, text = set(), []

        def handle_starttag(self, tag, attributes):
            self.tags.add(tag)

        def handle_data(self, data):
            self.text.append(data)

    classes = ['<script>&"', "权重", *map(str, range(2, count))]
    data = ac.data.Dataset(np.zeros((3, 1, 2, 2)), [0, 0, 1], classes, ["<i>mild", "<i>worst", "right"])
    likelihoods = np.array([[0.6, 0.4], [0.9, 0.1], [1, 1]])
    page = report.page(
        "<i>",
        "<i>",
        {},
        {},
        {"<i>": [1.0]},
        {"label_column": "<i>"},
        (data, np.array([1, 1, 1]), likelihoods),
        lambda x: x[0],
    )
    Reader().feed(page.decode())
    assert not {"script", "i"} & Reader.tags and set(classes[:2]) <= set(Reader.text) and "2" in Reader.text
    assert Reader.text.index("<i>worst") < Reader.text.index("<i>mild")


def test_help_lists_every_command(autocnn):
    assert all(name in autocnn() for name in COMMANDS)
    assert all(f"autocnn {name}" in autocnn(name, "--help") for name in COMMANDS)
    assert "invalid choice" in autocnn.refuses("fly")
