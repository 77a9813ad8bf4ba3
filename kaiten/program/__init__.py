"""A traced function as data: `trace` records a `Program`, which summaries, the exporters and the compiler read."""
