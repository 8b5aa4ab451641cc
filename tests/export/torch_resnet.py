"""ResNet-18 in PyTorch, written from the paper's table: the oracle for the tests and the benchmark."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width, halves):
        super().__init__()
        before, stride = (width // 2, 2) if halves else (width, 1)
        self.conv1, self.bn1 = nn.Conv2d(before, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(before, width, 1, 2, bias=False), nn.BatchNorm2d(width)] if halves else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        y += self.downsample(x)
        return y.relu_()


class TorchResNet18(nn.Module):
    def __init__(self, classes=1000):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        for number, width in enumerate((64, 128, 256, 512), 1):
            self.add_module(f"layer{number}", nn.Sequential(Block(width, number > 1), Block(width, False)))
        self.fc = nn.Linear(512, classes)

    def forward(self, x):
        x = torch.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))
