"""Headless Chromium, and a real server on loopback for it to talk to."""

import atexit
import os
import shutil
import threading
import time
from contextlib import contextmanager
from functools import cache

import httpx
import pytest

from square.web.server import Access, listen, make_server

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True},
}


@cache
def chromium():
    """The one browser that all tests of this process share."""
    from playwright.sync_api import expect, sync_playwright

    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on the PATH")
    expect.set_options(timeout=10_000)
    playwright = sync_playwright().start()
    atexit.register(playwright.stop)
    return playwright.chromium.launch(executable_path=path, args=FLAGS)


def faults_of(page, allowed):
    """A list that gathers script errors, breaches of the policy, alerts, and requests outside `allowed`."""
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith((allowed, "data:")) or faults.append(sent.url))
    return faults


@contextmanager
def new_page(allowed, **options):
    with chromium().new_context(**options) as context:
        page = context.new_page()
        faults = faults_of(page, allowed)
        yield page
    assert not faults, faults


def press(target):
    """Taps on a phone, and clicks elsewhere."""
    if target.page.viewport_size == SCREENS["phone"]["viewport"]:
        target.tap()
    else:
        target.click()


def until(condition, seconds=30):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.01)
    return value


@contextmanager
def serving(service, token=None, names=(), wait=True):
    """A client of the running server. It always listens on loopback, whatever it is told of other hosts."""
    server = make_server(service, Access("127.0.0.1", names, token, False))
    with listen("127.0.0.1", 0) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            until(lambda: server.started and (not wait or service.status().state != "indexing"))
            with httpx.Client(base_url=address, trust_env=False, timeout=30, verify=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
