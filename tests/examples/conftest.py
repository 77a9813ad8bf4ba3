from tests.examples.running import run  # noqa: F401  (a fixture)
