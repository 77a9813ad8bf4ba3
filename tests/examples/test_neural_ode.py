def test_it_learns_the_swing(run):
    printed = run("neural_ode", "--steps", 40, picture="neural-ode.png")
    assert printed("step  39: misfit") < printed("step   0: misfit") / 5
