"""Programs in PyTorch's idiom, run unchanged on both libraries from the same weights."""

import numpy as np
import pytest

import autocnn as ac


@pytest.fixture(scope="module")
def digits():
    """Ten smooth 28 x 28 patterns under noise."""
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=64)
    images = np.kron(rng.random((10, 1, 7, 7)), np.ones((4, 4)))[labels] * 0.8 + rng.random((64, 1, 28, 28)) * 0.2
    return images.astype(np.float32), labels


def network(torch):
    nn, F = torch.nn, torch.nn.functional

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1 = nn.Conv2d(1, 6, 3, 1)
            self.conv2 = nn.Conv2d(6, 8, kernel_size=3, padding=1, bias=False)
            self.norm = nn.BatchNorm2d(8)
            self.relu = nn.ReLU(inplace=True)
            self.fc1 = nn.Linear(8 * 6 * 6, 32)
            self.fc2 = nn.Linear(32, 10)

        def forward(self, x):
            x = F.relu(F.max_pool2d(self.conv1(x), 2))
            x = F.avg_pool2d(self.relu(self.norm(self.conv2(x))), 2)
            x = torch.tanh(self.fc1(x.view(x.size(0), -1)))
            return F.log_softmax(self.fc2(x), dim=1)

    return Net()


def training_loop(torch, model, images, labels):
    F, device, log = torch.nn.functional, "cpu", []
    model = model.to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=1e-4)
    for _ in range(2):
        model.train()
        for data, target in zip(images.chunk(4), labels.chunk(4)):
            optimizer.zero_grad()
            loss = F.nll_loss(model(data.to(device)), target.to(device))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 2.0)
            optimizer.step()
            log.append(loss.item())
        model.eval()
        with torch.no_grad():
            output = model(images)
            predicted = output.argmax(dim=1, keepdim=True)
            log.append(F.nll_loss(output, labels, reduction="sum").item() / len(images))
            log.append(predicted.eq(labels.view_as(predicted)).sum().item())
    assert log[-3] < 0.7 * log[0]
    return [log, *(t.numpy() for t in model.state_dict().values())]


def hand_written_update(torch, model, images, labels):
    velocities = [torch.zeros_like(p) for p in model.parameters()]
    for _ in range(5):
        loss = -model(images)[range(labels.shape[0]), labels].mean() + 1e-3 * model.fc2.weight.pow(2).sum()
        loss.backward()
        with torch.no_grad():
            for p, velocity in zip(model.parameters(), velocities):
                velocity *= 0.5
                velocity += p.grad
                p -= 0.05 * velocity
                p.grad.zero_()
    return [loss.item(), *(p.detach().numpy() for p in model.parameters())]


def fgsm(torch, model, images, labels):
    model.eval()
    images.requires_grad = True
    loss = torch.nn.functional.nll_loss(model(images), labels)
    model.zero_grad()
    loss.backward()
    perturbed = torch.clamp(images + 0.1 * images.grad.data.sign(), 0, 1).detach()
    attacked = torch.nn.functional.nll_loss(model(perturbed), labels)
    assert attacked > loss
    return [images.grad.numpy(), perturbed.numpy(), attacked.item()]


def grad_cam(torch, model, images, labels):
    seen = {}
    model.eval()
    model.conv2.register_forward_hook(lambda module, inputs, output: seen.update(maps=output.detach()))
    model.conv2.register_full_backward_hook(lambda module, dx, dy: seen.update(grads=dy[0]))
    scores = model(images[0].unsqueeze(0))
    scores[0, scores.argmax(dim=1).item()].backward()
    weights = seen["grads"].mean(dim=(2, 3), keepdim=True)
    cam = torch.relu((weights * seen["maps"]).sum(dim=1)).squeeze()
    cam -= cam.min()
    cam /= cam.max()
    return [weights.numpy(), cam.cpu().numpy()]


@pytest.mark.parametrize("program", [training_loop, hand_written_update, fgsm, grad_cam])
def test_the_same_numbers(program, digits, torch):
    torch.manual_seed(0)
    ours, theirs = network(ac), network(torch)
    ours.load_state_dict(theirs.state_dict())
    found = program(ac, ours, *map(ac.tensor, digits))
    for a, b in zip(found, program(torch, theirs, *map(torch.tensor, digits)), strict=True):
        assert np.shape(a) == np.shape(b)
        assert np.linalg.norm(np.subtract(a, b)) <= 1e-3 * np.linalg.norm(b)
