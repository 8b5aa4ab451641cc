"""Kernels: arrays in, arrays out. They never see a Tensor and never write to an argument."""
