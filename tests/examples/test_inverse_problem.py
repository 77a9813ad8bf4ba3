import runpy

import numpy as np

import kaiten as kt
from tests.helpers import ROOT, close, normal
from tests.scipy.agreement import count_solves


def test_it_finds_the_conductivity(run):
    figure = run("inverse_problem", "--size", 20, "--steps", 40, picture="inverse-problem.png")
    assert figure("log conductivity") < 0.2


def test_a_gradient_in_10000_unknowns_costs_one_factorisation_and_two_solves(monkeypatch):
    plate = runpy.run_path(str(ROOT / "examples/inverse_problem.py"))["Plate"](100)
    at, direction = normal(100, 100) / 4, normal(100, 100, seed=1)

    def loss(log_conductivity):
        return np.sum(plate.temperatures(log_conductivity) ** 2)

    slope = (loss(at + 1e-4 * direction) - loss(at - 1e-4 * direction)) / 2e-4
    counts = count_solves(monkeypatch)
    close(np.vdot(kt.grad(loss)(at), direction) / slope, 1, 1e-6)
    assert counts == dict(factorisations=1, solves=2)
