"""Proxy settings. The proxy and the server are mocks on loopback, and no other name is ever looked up."""

import os
import socket

import huggingface_hub.constants
import pytest
from fakes import ScriptedServer

from square import SquareError
from square.system import hub, proxies

pytestmark = pytest.mark.usefixtures("shapes", "encoder")
REMOTE = "http://models.invalid/v1"


@pytest.fixture(autouse=True)
def clean_network(monkeypatch):
    look_up = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        if host not in ("127.0.0.1", "localhost", "workstation"):
            raise socket.gaierror("unknown name")
        return look_up("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    for name in {"no_proxy", *(name for name in os.environ if name.lower().endswith("_proxy"))}:
        monkeypatch.setenv(name, "")  # So that it is restored, even if it was not set.
        monkeypatch.delenv(name)
    proxies.is_this_machine.cache_clear()


@pytest.fixture
def proxy(monkeypatch):
    """It answers in the server's place, and forwards nothing."""
    with ScriptedServer() as mock:
        monkeypatch.setenv("HTTP_PROXY", mock.url.removesuffix("/v1"))
        yield mock
        mock.shutdown()


@pytest.fixture
def caption(cli):
    words = ["caption", "--dataset", "shapes", "--mllm", "big", "--retries", 0, "--base-url"]
    return lambda url, **options: cli(*words, url, **options)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "workstation"])
def test_a_server_on_this_machine_is_reached_directly(caption, server, proxy, monkeypatch, host):
    monkeypatch.setenv("ALL_PROXY", "socks://broken")
    caption(server.url.replace("127.0.0.1", host))
    assert (len(server.bodies), len(proxy.bodies)) == (4, 0)


def test_one_client_sends_only_other_machines_calls_to_the_proxy(server, proxy):
    server.script = proxy.script = lambda body: (200, {})
    with proxies.http_client([server.url, REMOTE]) as client:
        client.post(server.url, json="near")
        client.post(REMOTE, json="far")
    assert (server.bodies, proxy.bodies) == (["near"], ["far"])


def test_a_proxy_that_fails_is_named(caption, proxy):
    proxy.script = lambda body: (407, "Proxy Authentication Required")
    assert "(through the proxy in HTTP_PROXY)" in caption(REMOTE, fails="wants a name and a password").err
    proxy.shutdown()
    proxy.server_close()
    caption(REMOTE, fails="(through the proxy in HTTP_PROXY); check --base-url and the proxy")


@pytest.mark.parametrize(
    "value", ["socks://me:secret@127.0.0.1:1", "http://me:secret@127.0.0.1:port", "http://"]
)
def test_a_setting_that_cannot_be_used_gets_one_line(caption, monkeypatch, cache, value):
    monkeypatch.setenv("ALL_PROXY", value)
    assert "secret" not in caption(REMOTE, fails="ALL_PROXY is not a proxy's address").err
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", "http://hub.invalid")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    with pytest.raises(SquareError, match=r"^ALL_PROXY is not a proxy's address"):
        hub.locate("some/model", cache)


def test_a_mirror_of_the_hub_on_this_machine_is_exempt(server, proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "inside.invalid")
    for url in (REMOTE, server.url, server.url):
        proxies.exempt_if_local(url)
    assert os.environ["no_proxy"] == "inside.invalid,127.0.0.1"
