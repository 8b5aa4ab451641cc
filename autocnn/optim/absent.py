"""What PyTorch's `optim` has and autocnn's does not, each with the nearest thing that it has."""

OPTIMIZERS = {
    **dict.fromkeys(("Adafactor", "Adamax", "NAdam", "RAdam", "SparseAdam"), "Adam or AdamW"),
    "ASGD": "SGD",
    "Rprop": "RMSprop",
    "swa_utils": "an average of the model's state dicts",
    "swap_in_optimizer_params_and_state": "load_state_dict",
}
SCHEDULES = {"CyclicLR": "OneCycleLR, CosineAnnealingWarmRestarts or LambdaLR"}


def missing(module: str, name: str, absent: dict[str, str]) -> AttributeError:
    message = f"module {module!r} has no attribute {name!r}"
    if name in absent:
        message += f"; use {absent[name]}. docs/from-pytorch.md lists what is absent"
    return AttributeError(message)
