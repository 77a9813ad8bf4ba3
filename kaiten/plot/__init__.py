"""Plots of training, layers, pictures and predictions. Each draws on `ax` or on a new figure, and returns the Axes."""

from .classes import confusion_matrix, decision_boundary
from .layers import activation_histograms, gradient_flow
from .pictures import attention_map, feature_maps, filters, image_grid, pooling_regions
from .training import curves, optimizer_paths

__all__ = [
    "activation_histograms",
    "attention_map",
    "confusion_matrix",
    "curves",
    "decision_boundary",
    "feature_maps",
    "filters",
    "gradient_flow",
    "image_grid",
    "optimizer_paths",
    "pooling_regions",
]
