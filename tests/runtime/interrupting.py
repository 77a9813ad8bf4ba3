import itertools
import sys


def at_every_step(work, *modules):
    """Run `work` once for each line and opcode that it runs in `modules`, with Ctrl-C there, and yield after each."""
    files = {module.__file__ for module in modules}
    for target in itertools.count():
        steps = itertools.count()

        def trace(frame, event, _, steps=steps, target=target):
            if frame.f_code.co_filename not in files:
                return None
            frame.f_trace_opcodes = True
            if event in ("line", "opcode") and next(steps) == target:
                raise KeyboardInterrupt
            return trace

        previous = sys.gettrace()
        try:
            sys.settrace(trace)
            work()
        except KeyboardInterrupt:
            pass
        else:
            assert 0 < next(steps) <= target, "an interrupt was swallowed"
            return
        finally:
            sys.settrace(previous)
        yield
