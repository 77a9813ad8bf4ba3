"""The tape as data: `trace` records a `Program`, which summaries, exporters and `compile` read."""
