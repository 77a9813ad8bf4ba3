"""Absent. Importing it fails as it does where TensorBoard is not installed, which many programs allow for."""

raise ModuleNotFoundError(
    "kaiten.torch has no torch.utils.tensorboard; the package tensorboardX has a SummaryWriter that needs no PyTorch",
    name="tensorboard",
)
