"""ONNX export: run the model (trace.py), translate its ops (rules.py), free the batch size (batch.py), write."""

from .graph import ExportError
from .model import export_onnx

__all__ = ["ExportError", "export_onnx"]
