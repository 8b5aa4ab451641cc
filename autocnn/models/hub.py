"""Published weights, from Hugging Face or from a copy of their file."""

from os import PathLike
from typing import Any

from ..nn import Module

# Wightman, Touvron and Jégou (2021), "ResNet strikes back": ImageNet-1k weights, Apache 2.0.
REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
FILE = "model.safetensors"


def download(name: str) -> str:
    """The path of a model's ImageNet weights. Only the first call needs the network."""
    repository = REPOSITORIES[name]
    by_hand = (
        f"Without a network, a local file serves: copy https://huggingface.co/{repository}/resolve/main/{FILE} here, "
        f"and give --pretrained {name} --weights {FILE}, or in Python ac.models.pretrained(..., weights={FILE!r})"
    )
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
    except ImportError as error:
        raise ImportError(f"downloads need huggingface_hub: pip install 'autocnn[pretrained]'. {by_hand}") from error
    if isinstance(cached := try_to_load_from_cache(repository, FILE), str):
        return cached
    try:
        return hf_hub_download(repository, FILE)
    except Exception as error:  # the client also lets through the errors of its HTTP library
        cause = " ".join(str(error).split())
        raise ConnectionError(f"{repository} could not be downloaded ({cause}). {by_hand}") from error


def load_published(model: Module, path: str | PathLike[str], keep_head: bool) -> None:
    """Load a ResNet's weights. Without `keep_head`, its `fc` stays as it is."""
    from safetensors.numpy import load_file

    head: dict[str, Any] = {} if keep_head else model.fc.state_dict(prefix="fc.")
    model.load_state_dict(load_file(path) | head)
