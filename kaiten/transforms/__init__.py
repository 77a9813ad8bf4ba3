"""Functions that turn one function into another: its derivative, or one that keeps less memory."""
