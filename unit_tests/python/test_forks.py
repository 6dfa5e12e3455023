"""A forked child works or gets an error, whatever other threads were doing."""

import multiprocessing
import subprocess
import sys
import threading
from contextlib import contextmanager

import fovea
import pytest
from networks import assert_close, conv_relu, noise, whole

IMAGE = noise(1, 3, 40, 48)
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(60)
    code = child.exitcode
    child.kill()
    assert code == 0


@contextmanager
def stopped_inside(call):
    """Another thread is in `call`, which has called the function that it was given."""
    inside, done = threading.Event(), threading.Event()
    thread = threading.Thread(target=call, args=[lambda *_: (inside.set(), done.wait())])
    thread.start()
    inside.wait()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_plan_that_was_running_works():
    graph = conv_relu()
    plan, expected = graph.compile(tile=16, threads=2), whole(graph, IMAGE)

    def run():
        assert_close(plan.run(IMAGE)["y"], expected)

    with stopped_inside(lambda wait: plan.run(IMAGE, progress=wait)):
        in_child(run)
        in_child(lambda: in_child(run))
    in_child(run)


def test_a_graph_that_was_in_use_is_refused():
    graph = conv_relu()

    def edit(wait):
        with graph._edit():
            wait()

    def use():
        with pytest.raises(fovea.Error, match="forked"):
            graph.compile()

    with stopped_inside(edit):
        in_child(use)
    in_child(graph.compile)


@pytest.mark.parametrize("backend", sorted({"vulkan", "opencl"} & set(fovea.backends())))
def test_a_gpu_is_refused(backend):
    subprocess.run([sys.executable, "-B", __file__, backend], check=True)  # keeps the drivers out of this process


def refuses_a_gpu(backend):
    def use():
        with pytest.raises(fovea.DeviceError, match="forked"):
            conv_relu().compile(backend)
        with pytest.raises(fovea.DeviceError, match="forked"):
            plans[0].run(IMAGE)
        plans.clear()

    plans = [conv_relu().compile(backend)]
    expected = plans[0].run(IMAGE)["y"]
    in_child(use)
    assert_close(plans[0].run(IMAGE)["y"], expected)


if __name__ == "__main__":
    refuses_a_gpu(sys.argv[1])
