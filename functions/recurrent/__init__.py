"""Recurrent layers: the functions (`api`), their formulas (`cells`), and their tuned path (`tuned`)."""
