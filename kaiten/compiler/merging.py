def merged(run, outputs):
    return run
