"""PyTorch code, run on both libraries: the same values, dtype and gradients, or an error that shows our spelling."""

import copy
import warnings
from importlib import import_module

import numpy as np
import pytest

import autocnn as ac

SAME = """
x.view(-1, 6)
x.view(x.size(0), -1)
x.view(x.size()[0], *x.size()[1:])
x.reshape(x.shape[0], -1)
x.view_as(x.T)
maps.permute(0, 2, 3, 1)
maps.permute((0, 2, 3, 1)).contiguous().view(2, -1)
torch.permute(maps, (3, 2, 1, 0))
maps.transpose(1, 2)
maps.transpose(-2, -1)
x.transpose(1, 0)
x.t() @ x
maps.mT
maps.flatten(1)
torch.flatten(maps, start_dim=1, end_dim=2)
maps.flatten()
x.unsqueeze(-1)
x.unsqueeze(dim=0).squeeze(0)
torch.unsqueeze(x, 1).squeeze()
x.squeeze(dim=0)
torch.squeeze(x[None], dim=(0, 1))
x[:, :1].expand(-1, 5)
v.expand(2, 3, 4)
v.expand_as(x)
x.flip(0)
x.flip(dims=(0, 1))
torch.flip(x, [1])
torch.roll(x, 1, 1)
x.roll((1, -2), dims=(0, 1))
x.tile(2, 1)
torch.tile(x, (2,))
x.repeat_interleave(2, dim=0)
x.repeat_interleave(2)
x.chunk(3, dim=1)
torch.chunk(x, 2)
x.unbind(1)
torch.cat([x, y], dim=1)
torch.cat((x, y), 0)
torch.cat([x, labels[:, None]], -1)
torch.stack([x, y], dim=-1)
torch.stack([x.sum(), y.mean()]).mean()
x.sum(1, True)
x.sum(dim=(0, 1), keepdim=True)
x.sum(dim=[0])
x.sum(dim=())
x.sum(dtype=torch.float64)
(x > 0).sum()
(x > 0).float().mean()
(x > 0).sum(dim=1, dtype=torch.float32)
maps.mean([2, 3])
maps.mean((0, 2, 3), keepdim=True)
torch.mean(x, dim=-1)
x.var(False)
x.var(True)
x.std(True)
x.var(1, True)
x.std(0, False, True)
x.var(dim=0, unbiased=False)
x.std(dim=1, correction=1, keepdim=True)
x.cumsum(1)
torch.cumsum(x, dim=0)
x.max()
torch.min(x)
x.amax(1)
x.amin(dim=(0, 1), keepdim=True)
x.argmax(1)
x.argmax(dim=1, keepdim=True)
torch.argmin(x)
x.argsort(dim=1, descending=True)
torch.argsort(x, 0)
tuple(x.topk(2, 1, True, True))
torch.topk(x, k=2, dim=0, largest=False).values
x.norm()
x.norm(1)
x.norm(p=3, dim=1)
x.norm(p="fro")
x.norm(float("inf"))
torch.norm(x, 2, 1, True)
(x * 0).norm()
(x * 0).norm(3)
(x * 0).std(unbiased=False)
x.logsumexp(1)
torch.logsumexp(x, dim=0, keepdim=True)
(x > 0).any(dim=1)
(x > -9).all()
x.clamp(min=0)
x.clamp(-0.5, 0.5)
torch.clamp(x, max=0.1)
torch.clamp(x, y - 0.1, y + 0.1)
x.clamp(1, -1)
labels.clamp(max=2)
labels.clamp(0.5, 2.5)
torch.maximum(x, y) + torch.minimum(x, v)
torch.maximum(x, x.detach())
torch.where(x > 0, x, 0.0)
torch.where(x > 0, 1.0, -1.0)
x.masked_fill(x < 0, float("-inf")).softmax(dim=1)
x.masked_fill(v < 0, 0)
labels.masked_fill(labels > 1, -1)
x.abs().sqrt().log().exp()
x.abs().log2() + torch.log10(y.abs())
x.pow(2) + x**3 + 2**x + torch.pow(x.abs(), y)
(x * 0) ** 0
x.sign() * x
x.round() + x.floor() + x.ceil()
torch.round(x * 10, decimals=1)
x % 0.3
(x * 1e10) % 3
labels % 2 + labels // 2
labels / 2
labels * 0.5
labels * x[:, 0]
-labels.abs()
x * np.float64(2)
x * True
1 - (x > 0).float()
x * (x > 0)
~(x > 0) | (y > 0) & (x < y)
x.double() + y
x * labels[1].double() + v[0].double()
x.sum() * v[0].double()
labels * v[0].double()
x.add(y, alpha=2).sub(1, alpha=0.5)
torch.Tensor([1, 2])
torch.autograd.grad([x * y], x, torch.ones(3, 4), create_graph=True)
nn.CrossEntropyLoss().weight is None
x.to(torch.float64).to("cpu")
x.to(device="cpu", dtype=torch.double)
x.to(labels)
labels.type_as(x)
torch.as_tensor(x, dtype=torch.float64)
x.long()
x.mm(y.t())
torch.bmm(maps[0], maps[1].mT)
x @ v
v @ v
torch.dot(v, v)
torch.outer(v, v)
maps @ maps[0, 0].T
x[0]
x[-1, 1:]
x[..., None]
x[:, ::2]
x[x > 0]
x[torch.arange(3), labels]
x[range(3), labels]
x[[0, 0, 2]]
x[labels[1]]
x[: labels[1]]
x[[]]
x[:0].sum()
x[:0] @ v
x[labels != 0, 1]
x.gather(1, labels[:, None])
torch.gather(x, 0, torch.tensor([[2, 0], [1, 1]]))
x.argmax(1).eq(labels).sum().item()
x.argmax(1, keepdim=True).eq(labels.view_as(x[:, :1])).sum()
[len(x), x.numel(), x.dim(), x.ndim, x.size(-1), x.size(dim=0), x.is_leaf, x.grad_fn is None, (x * 2).grad_fn is None]
sum(row.sum() for row in x)
max(x.flatten())
float(f"{x.sum():.3f}")
x.tolist()
torch.allclose(x, x + 1e-9)
x.clone().detach()
x.data * x
copy.deepcopy(x).requires_grad
torch.tensor([1, 2])
torch.tensor([1, 2.0])
torch.tensor(True)
torch.tensor([])
torch.tensor([[1, 2]], dtype=torch.float)
torch.tensor([x[0, 0].item(), 1])
torch.tensor([x[0, 0].detach(), x[1, 1].detach()])
torch.from_numpy(np.arange(3.0))
torch.zeros(2, 3) + torch.ones((3,), dtype=torch.long)
torch.zeros(())
torch.zeros(x.size())
torch.zeros_like(labels)
torch.ones_like(labels, dtype=torch.float32)
torch.full((2,), 7)
torch.full_like(x, 7)
torch.empty(2, 3).fill_(2)
x.new_zeros(2) + x.new_ones((2,))
torch.eye(4)[labels]
torch.arange(5)
torch.arange(0, 1, 0.25)
torch.linspace(0, 1, steps=5)
torch.randn(2, 3).shape + torch.rand((4,)).shape + torch.randint(5, (2,)).shape + torch.randint(high=5, size=(1,)).shape
F.softmax(x, 1) + F.softmax(x, dim=0) + torch.softmax(x, -1) + x.log_softmax(1)
F.softmax(x)
F.relu(input=x) + F.leaky_relu(x, 0.2) + torch.sigmoid(x) + x.tanh()
F.dropout(x, 0.5, training=False) + F.dropout(x, p=0.0) + F.dropout(x, 1.0)
F.one_hot(labels)
F.one_hot(labels, num_classes=5).float()
F.cross_entropy(input=x, target=labels)
F.cross_entropy(x[0], labels[0])
F.cross_entropy(x, y.softmax(1))
F.cross_entropy(x, labels, ignore_index=3, reduction="none")
F.cross_entropy(x[:0], labels[:0], reduction="sum")
F.nll_loss(F.log_softmax(x, dim=1), labels, reduction="sum").item()
F.linear(input=v, weight=x)
F.conv2d(input=maps, weight=maps[:, :, :2, :3], padding="same")
F.conv2d(maps, maps[:, :, :2, :3], None, [1, 2], [1, 0])
F.conv2d(maps[0], maps[:, :, :2, :2])
F.conv2d(maps[:0], maps[:, :, :2, :2])
F.conv2d(maps, maps[0, :, None, :2, :2], groups=np.int64(3))
F.max_pool2d(maps, kernel_size=maps.size()[2:])
F.max_pool2d(maps[:0], 2)
F.avg_pool2d(maps, maps.size(2))
F.adaptive_avg_pool2d(maps, (1, 1)).flatten(1)
F.pad(maps, (1, 2, 0, 1), value=3)
F.pad(maps, (-1, 2, 1, -2))
F.pad(maps, (-1, 2, 1, -2), mode="reflect")
F.pad(maps, (-1, 2, 1, -2), mode="replicate")
F.pad(maps, (-1, 2, 1, -2), mode="circular")
nn.ReLU(inplace=True)(x * 1) + nn.LeakyReLU(0.1, True)(x * 1)
nn.MaxPool2d(3, 2, 1, ceil_mode=True)(maps)
nn.AvgPool2d(2, ceil_mode=True)(maps)
nn.AdaptiveAvgPool2d((None, 2))(maps)
nn.ZeroPad2d(1)(maps) + nn.ConstantPad2d(1, 2.0)(maps)
nn.ReflectionPad2d(1)(maps) + nn.ReplicationPad2d((1, 1, 1, 1))(maps) * nn.CircularPad2d(1)(maps)
nn.Flatten()(maps)
nn.Identity(54, unused=True)(x)
nn.Softmax(dim=1)(maps) + nn.LogSoftmax(dim=-1)(maps)
nn.Dropout(0.5).eval()(x) + nn.Dropout2d(0.5).eval()(x)
nn.BatchNorm1d(4)(x) * y
nn.BatchNorm2d(3, affine=False, track_running_stats=False).eval()(maps)
nn.CrossEntropyLoss(weight=v.detach().abs(), label_smoothing=0.1)(x, labels)
nn.NLLLoss(reduction="none")(x, labels)
nn.BCELoss()(x.sigmoid(), (y > 0).float())
nn.BCEWithLogitsLoss(pos_weight=v.detach().abs())(x, y.sigmoid())
nn.MSELoss(reduction="sum")(x, y) + nn.L1Loss()(x, y)
z = x.detach().clone(); z[0] = 1; z[z < 0] = 0; z[1, 1:] += 2; z
z = x.clone().detach(); z.clamp_(0, 1); z[labels[0]] *= 2; z
z = torch.arange(6.0).reshape(2, 3); z[0, 0] = 5; z.mul_(2).add_(1); z
z = torch.zeros(3, 4); z[torch.arange(3), labels] = 1; z
z = x.detach()[labels % 3]; z[0] = 0; z
z = x * 2; z += y; z *= 3; z /= 2; z -= 1; z
z = 0; z += x.sum(); z += y.sum(); z
z = torch.zeros(4); z += v; z
z = labels.clone(); z += 1; z.add_(2, alpha=3); z.sub_(labels); z
x.data -= 0.1 * y; x * 1
x.data.add_(y, alpha=-0.1); x * 1
x.data.copy_(y); x * y
x.data.mul_(0.9).addcmul_(y, y, value=0.1).addcdiv_(v, y); x * 1
x.data[0] = 0; x.data[1] -= 1; x.data.clamp_(-1, 1); x * 1
x.data = y.data * 2; x * 1
x.data[0].zero_(); x.data[1:].mul_(2); x * y
nn.init.constant_(x.data[0], 3); x * y
z = x.clone(); z[1:2].zero_(); z[:, 0].mul_(y[:, 1]); z
z = x * 1; F.relu(z[:, :2], inplace=True); z
z = x.detach() * 1; [row.mul_(2).add_(1) for row in z]; z
torch.max(input=x, dim=1).values + torch.sum(input=x, dim=1)
torch.clamp(input=torch.maximum(input=x, other=y), min=0)
torch.cumsum(input=x, dim=0) + torch.softmax(input=x, dim=0)
torch.where(condition=x > 0, input=x, other=y)
torch.cat([torch.tensor([]), x, y], dim=1)
torch.cat([torch.tensor([]), torch.tensor([])])
nn.CosineSimilarity()(x1=x, x2=y)
torch.tensor(nn.ZeroPad2d(1).padding) * isinstance(nn.ZeroPad2d(1), nn.ConstantPad2d)
d = x.data; x.data.add_(1); d.mul_(2); x * 1
x.sum().backward(); x.grad.data.zero_(); x.grad.add_(1); x.grad *= 2; x.grad[0] = 5; x.grad.clone()
(x * y).backward(gradient=torch.ones(3, 4)); x.grad.clone()
torch.autograd.grad((x**3).sum(), x, create_graph=True)[0]
torch.autograd.grad(outputs=x * y, inputs=[x, y], grad_outputs=torch.ones_like(x), retain_graph=True)
x.max(1)
x.min(dim=0, keepdim=True)
torch.max(x.data, 1)
(x * 0).max(1).values + x.min(-1)[0] + x.max(1).indices
torch.max(x, y) + torch.min(x, v) + x.max(y)
torch.transpose(x, 0, 1) + x.transpose(dim0=0, dim1=1)
x.squeeze(0) + x[None, :, None].squeeze(0, 2) + x[0, 0].squeeze(0)
maps.repeat(1, 3, 1, 1)
x.repeat(2, 3)
x.repeat((2, 1, 2))
v.repeat(3, 1)
v[:1].repeat(3)
x.split(2, dim=1)
x.split(2)
x.repeat(labels[1], 3)
torch.var_mean(x, dim=1) + torch.std_mean(maps, (2, 3), False, True) + torch.var_mean(x)
x.cumsum(1, dtype=torch.float64) + x.softmax(-1, dtype=torch.float64) + torch.argsort(x, dim=1, stable=True)
torch.broadcast_tensors(x, v) + (torch.take_along_dim(x, labels[:, None], 1), x.take_along_dim(labels))
torch.zeros_like(x, memory_format=torch.preserve_format) + torch.as_tensor(1, device="cpu")
torch.ones(1, dtype=torch.get_default_dtype())
torch.tensor_split(x, 3, dim=1) + x.tensor_split([1, 5])
torch._assert(x.dim() == 2, "a matrix") is None
torch.Tensor(2, 3).fill_(1) + labels.new([1, 2, 3]) + x.new(3).zero_()
import_module(torch.__name__ + ".utils.checkpoint").checkpoint(torch.mul, x, y, use_reentrant=False)
torch.split(x, [1, 3], dim=1)
torch.split(x, 2)
torch.split(v, 2)
x.sort(dim=1)
torch.sort(x, 0, True)
torch.sort(v, descending=True, stable=True)
x.var(dim=1) + x.std(dim=-1) + torch.var(x, 1, keepdim=True)[:, 0]
maps.std(dim=(2, 3), keepdim=True)
x.median(1)
x[:, :3].median()
x.prod() + x.prod(1) + torch.prod(x, dim=1, keepdim=True)[:, 0]
x.relu().prod(0) + x.relu().cumprod(dim=0)
x[:0].prod(0) + x[:1].prod(0)
labels.int().prod()
torch.diff(x, dim=0, prepend=y[:1])
torch.meshgrid(v, x[:, 0], indexing="ij")
torch.meshgrid([v, x[:, 0]])
torch.meshgrid(v, x[:, 0], y[0, :2], indexing="xy")
torch.tril(x, diagonal=-1) + x.triu(1) + torch.ones(3, 4, dtype=torch.bool).tril()
torch.einsum("ij,kj", [x, y])
torch.einsum("b c h w, b d h w -> b c d", maps, maps)
torch.diag(v, -1)
torch.diag(x, diagonal=1) + maps.diagonal(2, dim1=2, dim2=3)[0, 0, :3] + torch.trace(x)
torch.rot90(maps, 3, dims=(2, 3))
torch.equal(x, y), x.equal(x * 1), torch.equal(x, v)
torch.isclose(x, x + 1e-4 * y)
x.flip(0, 1) + torch.roll(x, shifts=1, dims=0)
maps.unflatten(3, (2, -1)).movedim(0, -1).narrow(2, -2, 1).select(0, 1)
maps.unfold(2, 3, 2).unfold(3, 2, 2)
torch.hstack([x, y]) + torch.vstack([v, v]).view(-1) + torch.concat([v, v])
torch.zeros(3, 4).scatter_(1, labels[:, None], 1)
x.scatter(1, labels[:, None], value=2.0) + torch.scatter_add(x, 0, torch.tensor([[1, 1], [1, 0]]), y[:2, :2])
x.index_select(1, labels) + torch.index_select(x, 1, labels[1])
x.index_add(1, labels // 2, y[:, :3], alpha=2) + x.index_fill(1, labels, -1) + x.index_copy(1, labels, y[:, 1:])
torch.masked_select(x, v > 0)
torch.where(x > 0) + (x > 0).nonzero(as_tuple=True) + (x.gt(0).argwhere(), x.where(x > 0, y))
torch.unique(labels // 2, return_counts=True, return_inverse=True)
torch.bincount(labels, minlength=6) + torch.count_nonzero(x > 0, dim=1).sum()
torch.add(x, y, alpha=2) + torch.addcmul(x, y, v, value=0.5) + x.lerp(y, 0.3) + x.reciprocal()
torch.addmm(x[:, 0], x, y.T, beta=2, alpha=3)
torch.div(labels - 2, -2, rounding_mode="trunc") + (labels - 1).div(2, rounding_mode="floor")
torch.logaddexp(x, v) + x.tan() + x.trunc() + x.clamp_min(0) + torch.nan_to_num(x.masked_fill(y > 0, torch.nan), 2)
torch.logical_xor(x > 0, labels[:, None]) & torch.logical_not(y > 0) | torch.ge(x, y)
torch.linalg.norm(x, dim=1) + torch.linalg.vector_norm(x, ord=1, dim=1) + torch.linalg.norm(x)
torch.FloatTensor([1, 2]) + torch.LongTensor(2).zero_() + torch.FloatTensor(3, 2).fill_(1)
labels.type(torch.FloatTensor), x.type(torch.float64), isinstance(x, torch.FloatTensor), torch.is_tensor(x)
maps.to(torch.device("cuda" if torch.cuda.is_available() else "cpu"), memory_format=torch.channels_last)
x.device.type == "cpu", x.is_cuda, x.device == torch.device("cpu"), torch.device("cuda", 1).index
torch.zeros(size=(2,), device=x.device) + torch.full(size=(2,), fill_value=1.0) + x.new_full((2,), 3)
torch.arange(start=1, end=labels[2]) + torch.linspace(start=0, end=1, steps=2) + x.new_ones(2, dtype=torch.long)
torch.autograd.Variable(x.data, requires_grad=True).is_leaf, torch.autograd.Variable(x).requires_grad
x.is_contiguous(), x.T.is_contiguous(), x[1].is_contiguous(), x.shape == torch.Size([3, 4])
z = torch.zeros(3, 4); z[0] = v; z[1:, 0] = x[:2, 1]; z[2] += z[0] * 2; z
z = torch.zeros(4); w = z; z.add_(other=v); w
z = x * 1; w = z; z.mul_(y).add_(1).relu_(); w
z = x * 1; z[:, 0] = z[:, 0] * 2; z[z < 0] = 0; z[0] = z[1]; z
z = x * 1; w = z.T.contiguous(); w += 1; u = z.T.reshape(-1); u *= 2; z, w, u
z = x * 1; w = z.flip(0); w += 1; u = z.repeat(1, 1); u *= 2; z, w, u
z = x * 1; z.data.clamp_(0, 1); z * y
z = x * 1; z.data = y.data; z * y
z = x * 1; z.zero_(); z + y
z = torch.empty(3, 4).copy_(v); z.masked_fill_(y > 0, 2); z
z = x * 1; z.unsqueeze_(0).transpose_(0, 2).squeeze_(2).t_(); z
z = x * 1; z.detach_(); z
z = x * 1; F.relu(z, inplace=True); w = z + y; F.leaky_relu(w, 0.1, True); u = w - v; nn.ReLU(True)(u); z, w, u
z = x * 1; z.retain_grad(); z *= 3; (z * y).sum().backward(retain_graph=True); z.grad
z = labels.clone(); w = z; z //= 2; z %= 2; z |= 4; w
x.sum().backward(); g = x.grad.data; x.grad.data.zero_(); g
"""

REFUSED = {
    "x.max(1) * 2": "axis=1",
    "x.transpose(0, 1)": r"t\.T",
    "x.transpose(-2, -1)": "swapaxes",
    "x.repeat(2, 1)": r"t\.tile\(2, 1\)",
    "v.repeat(2)": r"t\.tile\(2\)",
    "torch.split(x, 1)": "dim=0",
    "torch.split(x, [1, 3], 1)": "dim=1",
    "x.sort()": "dim=-1",
    "torch.sort(x, 0)": "dim=0",
    "x.var(1)": "dim=1 for N - 1",
    "torch.std(maps, (2, 3))": "axis=",
    "x.median()": "dim=0",
    "torch.meshgrid(v, v)": 'indexing="ij"',
    "x.nonzero()": "argwhere",
    "maps[0, :, [1, 2]]": "two steps",
    "x[[[0, 1], [1, 2]]]": r"tuple\(key\)",
    "x[(x > 0).byte()]": r"bool\(\)",
    "torch.linalg.norm(x, 2)": "vector_norm",
    "torch.LongTensor((1, 2))": "ac.zeros",
    "torch.jit": "ac.compile",
    "torch.fft": "from-pytorch.md",
    "x.half()": "float32",
    "torch.tensor([x.sum(), y.sum()])": "ac.stack",
    "F.softmax(maps)": "dim=1",
    "F.mse_loss(x[:, :1], x[:, 0])": "reshape",
    "x.detach().add_(1)": "assign",
    "torch.sigmoid_(x * 1)": "t.sigmoid_",
    "torch.prelu(x, v[:1])": "functional.prelu",
    "torch.add(x, y, out=None)": "copy_",
    "z = x * 1; z.add_(2, y)": "alpha=",
    "nn.HuberLoss('sum', 0.5)": "by name",
    "x.data.view(-1)[0] = 1": "on the original",
    "z = torch.zeros(2, 2); z[0][1] = 1": "on the original",
    "z = torch.zeros(4).view(2, 2); z[0][1] = 1": "on the original",
    "nn.init.zeros_(x.data.view(-1))": "on the original",
    "z = x * 1; w = z[0]; z.mul_(2)": "clone",
    "z = x * 1; w = z.view(-1); w += 1": "on the original",
    "z = x * 1; w = z.detach(); z += 1": "clone",
    "x.data = torch.ones(1)": "new tensor or Parameter",
    "torch.optim.SGD([{'params': x, 'maximize': True}], lr=1)": "maximize",
}


def run(code, library):
    rng = np.random.default_rng(0)
    shapes = {"x": (3, 4), "y": (3, 4), "v": (4,), "maps": (2, 3, 5, 6)}
    leaves = {
        name: library.tensor(rng.standard_normal(shape, np.float32), requires_grad=True)
        for name, shape in shapes.items()
    }
    names = {"torch": library, "nn": library.nn, "F": library.nn.functional, "np": np, "copy": copy, **leaves}
    names |= {"labels": library.tensor([0, 2, 3]), "import_module": import_module}
    *statements, last = code.split("; ")
    exec("; ".join(statements), names)
    return eval(last, names), leaves


def observed(code, library):
    """The results, then the gradient of a fixed mixture of them."""
    result, leaves = run(code, library)
    results = list(result) if isinstance(result, tuple) else [result]
    for t in results:
        if getattr(t, "requires_grad", False):
            weights = np.cos(np.arange(t.numel(), dtype=np.float32)).reshape(t.shape)
            (t * library.tensor(weights)).sum().backward(retain_graph=True)
    found = results + [leaf.grad for leaf in leaves.values()]
    return [(t.detach().numpy(), t.requires_grad) if isinstance(t, library.Tensor) else (t, None) for t in found]


@pytest.mark.parametrize("code", SAME.strip().splitlines())
def test_the_same_answer(code, torch):
    with warnings.catch_warnings(action="ignore"):
        expected = observed(code, torch)
    for (ours, our_flag), (theirs, their_flag) in zip(observed(code, ac), expected, strict=True):
        assert our_flag == their_flag
        assert (ours is None) == (theirs is None)
        if theirs is not None:
            np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("code", REFUSED)
def test_an_error_that_shows_our_spelling(code, torch):
    with warnings.catch_warnings(action="ignore"):
        run(code + "; None", torch)
    with pytest.raises((TypeError, ValueError, RuntimeError, AttributeError), match=REFUSED[code]):
        run(code + "; None", ac)


@pytest.mark.parametrize(
    "code",
    ["x.add_(1)", "x -= 1", "labels.div_(2)", "labels.add_(0.5)", "labels.normal_()", "x.masked_fill(maps > 0, 0)"],
)
def test_what_pytorch_refuses_is_refused(code, torch):
    for library in torch, ac:
        with pytest.raises((TypeError, ValueError, RuntimeError)):
            run(code + "; None", library)


@pytest.mark.parametrize("shape", [(40, 30), (40, 30, 2), (40, 30, 2, 2)])
def test_dropout2d_draws_once_for_each_sample_and_channel(shape):
    kept = ac.nn.functional.dropout2d(ac.ones(shape), 0.25).numpy().reshape(40, 30, -1)
    assert (kept == kept[..., :1]).all()
    assert set(np.unique(kept)) == {0, np.float32(4 / 3)}
    assert 0.7 < (kept > 0).mean() < 0.8
    assert (kept.min(axis=1) < kept.max(axis=1)).all()
