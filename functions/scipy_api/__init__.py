"""The rules for SciPy's functions. Each module imports SciPy, and so is itself imported only on first need."""
