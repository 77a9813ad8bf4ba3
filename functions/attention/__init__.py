"""Attention: the function (`api`), and its fused form for short sequences (`tuned`)."""
