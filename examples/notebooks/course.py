"""The check that follows each exercise."""


def check(test):
    """Say whether `test()` is true. An exercise that still has `...` in it is not an error."""
    try:
        right = bool(test())
    except Exception as error:
        print("Not solved yet" + ("" if "ellipsis" in str(error) else f": {error}"))
    else:
        print("Right!" if right else "Not solved yet")
