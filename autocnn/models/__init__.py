"""Ready-made networks, and the table of their names and training recipes."""

from .convnets import cnn, convnet
from .imagenet import pretrained
from .quicknet import quicknet
from .recipes import DEFAULT, RECIPES, Recipe
from .resnet import resnet18, resnet50
from .textbook import face_net, lenet5, mlp
