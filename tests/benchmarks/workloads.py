"""The six training workloads, each written once for every library that has PyTorch's layers, and for JAX."""

import numpy as np

LENET = ["c6/5", "tanh", "p", "c16/5", "tanh", "p", 120, "tanh", 84, "tanh", 10]
VGG = [layer for maps in (32, 64, 128) for layer in (f"C{maps}/3", "relu", f"C{maps}/3", "relu", "p")]
# cN/k is a k x k convolution to N maps, CN/k a padded one, p a 2 x 2 max pool, rN/s a residual block of stride s.
WORKLOADS = {
    "online": ((1, 1, 28, 28), LENET),
    "lenet": ((64, 1, 28, 28), LENET),
    "conv2": ((128, 1, 28, 28), ["c32/3", "relu", "p", "c64/3", "relu", "p", 10]),
    "vgg": ((64, 3, 32, 32), [*VGG, 128, "relu", 10]),
    "resnet8": ((64, 3, 32, 32), ["stem", "r16/1", "r32/2", "r64/2", "mean", 10]),
    "dense": ((64, 784), [256, "tanh", 10]),
}
RATE = 0.01


def batch(name, size=None):
    shape, rng = WORKLOADS[name][0], np.random.default_rng(0)
    shape = (size or shape[0], *shape[1:])
    return rng.standard_normal(shape, np.float32), rng.integers(0, 10, shape[0])


def sized_layers(name):
    """Each layer as (kind, inputs, outputs, size or stride)."""
    shape, layers = WORKLOADS[name]
    maps, side = shape[1], shape[2] if len(shape) == 4 else 0
    for layer in layers:
        if isinstance(layer, int):
            if side:
                yield "flatten", 0, 0, 0
            yield "linear", maps * max(side, 1) ** 2, layer, 0
            maps, side = layer, 0
        elif "/" in layer:
            outputs, number = map(int, layer[1:].split("/"))
            yield layer[0], maps, outputs, number
            maps, side = outputs, {"c": side - number + 1, "C": side, "r": side // number}[layer[0]]
        else:
            yield layer, maps, 16, 0
            maps, side = 16 if layer == "stem" else maps, {"p": side // 2, "mean": 1}.get(layer, side)


def model(name, nn):
    def normalised(inputs, outputs, size, stride):
        return [nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)]

    class Block(nn.Module):
        def __init__(self, inputs, outputs, stride):
            super().__init__()
            first, second = normalised(inputs, outputs, 3, stride), normalised(outputs, outputs, 3, 1)
            self.body = nn.Sequential(*first, nn.ReLU(inplace=True), *second)
            self.skip = nn.Identity() if stride == 1 else nn.Sequential(*normalised(inputs, outputs, 1, stride))
            self.relu = nn.ReLU(inplace=True)

        def forward(self, x):
            return self.relu(self.body(x) + self.skip(x))

    make = {
        "c": lambda i, o, k: [nn.Conv2d(i, o, k)],
        "C": lambda i, o, k: [nn.Conv2d(i, o, k, padding=k // 2)],
        "r": lambda i, o, s: [Block(i, o, s)],
        "stem": lambda i, o, _: [*normalised(i, o, 3, 1), nn.ReLU(inplace=True)],
        "linear": lambda i, o, _: [nn.Linear(i, o)],
        "p": lambda *_: [nn.MaxPool2d(2)],
        "mean": lambda *_: [nn.AdaptiveAvgPool2d(1)],
        "flatten": lambda *_: [nn.Flatten()],
        "tanh": lambda *_: [nn.Tanh()],
        "relu": lambda *_: [nn.ReLU(inplace=True)],
    }
    return nn.Sequential(*(layer for kind, *sizes in sized_layers(name) for layer in make[kind](*sizes)))


def hand_written(layers, nn):
    """The same network as people write it: layers for the weights, and functions for the rest."""
    F = nn.functional
    functions = {nn.Tanh: F.tanh, nn.ReLU: F.relu}
    functions |= {nn.MaxPool2d: lambda x: F.max_pool2d(x, 2), nn.Flatten: lambda x: x.flatten(1)}

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = layers
            self.calls = [functions.get(type(layer), layer) for layer in layers]

        def forward(self, x):
            for call in self.calls:
                x = call(x)
            return x

    return Net()


def direct_flops(name):
    """Floating-point operations in one step's convolutions and matrix products, done the direct way."""
    import autocnn as ac

    net, total = model(name, ac.nn), []
    for module in net.modules():
        if isinstance(module, ac.nn.Conv2d | ac.nn.Linear):
            module.register_forward_hook(
                lambda m, _, y: total.append(2 * y.size * m.weight[0].size * (3 if total else 2))
            )
    net(batch(name)[0])
    return sum(total)


def jax_step(name):
    """The whole step jitted, channels-last, with its parameters donated."""
    import jax
    import jax.numpy as jnp

    rng, layers = np.random.default_rng(0), list(sized_layers(name))

    def weight(*shape):
        return jnp.asarray(rng.uniform(-1, 1, shape) / np.sqrt(np.prod(shape[:-1])), jnp.float32)

    def normalised(i, o, k):
        return weight(k, k, i, o), jnp.ones(o), jnp.zeros(o)

    def initial(kind, i, o, n):
        if kind == "r":
            return [normalised(i, o, 3), normalised(o, o, 3), *[normalised(i, o, 1)] * (n > 1)]
        if kind in ("c", "C", "linear"):
            return weight(*[n, n] * (kind != "linear"), i, o), jnp.zeros(o)
        return normalised(i, o, 3) if kind == "stem" else ()

    def conv(x, w, stride, padding):
        return jax.lax.conv_general_dilated(
            x, w, (stride,) * 2, [(padding,) * 2] * 2, None, None, ("NHWC", "HWIO", "NHWC")
        )

    def conv_norm(x, p, stride):
        x = conv(x, p[0], stride, len(p[0]) // 2)
        return (x - x.mean((0, 1, 2))) * jax.lax.rsqrt(x.var((0, 1, 2)) + 1e-5) * p[1] + p[2]

    def pool(x):
        n, h, w, c = x.shape
        return x[:, : h // 2 * 2, : w // 2 * 2].reshape(n, h // 2, 2, w // 2, 2, c).max((2, 4))

    def block(x, p, stride):
        skip = conv_norm(x, p[2], stride) if stride > 1 else x
        return jax.nn.relu(conv_norm(jax.nn.relu(conv_norm(x, p[0], stride)), p[1], 1) + skip)

    apply = {
        "c": lambda x, p, k: conv(x, p[0], 1, 0) + p[1],
        "C": lambda x, p, k: conv(x, p[0], 1, k // 2) + p[1],
        "r": block,
        "stem": lambda x, p, _: jax.nn.relu(conv_norm(x, p, 1)),
        "linear": lambda x, p, _: x @ p[0] + p[1],
        "p": lambda x, *_: pool(x),
        "mean": lambda x, *_: x.mean((1, 2)),
        "flatten": lambda x, *_: x.reshape(len(x), -1),
        "tanh": lambda x, *_: jnp.tanh(x),
        "relu": lambda x, *_: jax.nn.relu(x),
    }

    def loss(parameters, x, labels):
        for (kind, _, _, number), p in zip(layers, parameters):
            x = apply[kind](x, p, number)
        return -jnp.take_along_axis(jax.nn.log_softmax(x), labels[:, None], 1).mean()

    def update(parameters, x, labels):
        value, grads = jax.value_and_grad(loss)(parameters, x, labels)
        return jax.tree.map(lambda p, g: p - RATE * g, parameters, grads), value

    x, labels = batch(name)
    x, labels = jnp.asarray(np.moveaxis(x, 1, -1)), jnp.asarray(labels)
    jitted, held = jax.jit(update, donate_argnums=0), [[initial(*layer) for layer in layers]]

    def step():
        held[0], value = jitted(held[0], x, labels)
        value.block_until_ready()

    return step


def training_step(name, library):
    """One step as a function of no arguments. `library` is a name with options, such as "torch compile last"."""
    if library == "jax":
        return jax_step(name)
    if library.startswith("torch"):
        import torch as lib
    else:
        import autocnn as lib
    net, (x, labels) = model(name, lib.nn), map(lib.tensor, batch(name))
    if "by hand" in library:
        net = hand_written(net, lib.nn)
    if "last" in library and x.ndim == 4:
        net, x = net.to(memory_format=lib.channels_last), x.contiguous(memory_format=lib.channels_last)
    optimizer = lib.optim.SGD(net.parameters(), lr=RATE)

    def forward(x, labels):
        return lib.nn.functional.cross_entropy(net(x), labels)

    if library.startswith("torch compile"):
        forward = lib.compile(forward)

    def step(x, labels):
        optimizer.zero_grad()
        loss = forward(x, labels)
        loss.backward()
        optimizer.step()
        return loss

    if library.startswith("autocnn compile"):
        step = lib.compile(step)
    return lambda: step(x, labels)
