"""What a PyTorch program asks before it chooses a device. The answer is that there is no GPU."""


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0


def manual_seed(seed: int) -> None:
    """There is no GPU to seed; `ac.manual_seed` seeds every draw."""


manual_seed_all = manual_seed
