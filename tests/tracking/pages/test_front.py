"""The server of the front page."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import requests

import capbench
from capbench_tracking.pages.front import FrontPage, serving


def test_the_front_page_does_not_stop_in_the_middle_of_a_request():
    """A thread that is in Matplotlib or Arrow when Python leaves aborts the process."""
    begun = threading.Event()
    steps = []

    def read_slowly(warn):
        begun.set()
        time.sleep(1)
        steps.append("read")
        raise capbench.CapbenchError("nothing")

    with ThreadPoolExecutor() as pool:
        with serving(FrontPage(read_slowly, ""), 0) as url:
            pool.submit(requests.get, url)
            begun.wait()
        steps.append("stopped")
    assert steps == ["read", "stopped"]
