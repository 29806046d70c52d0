"""HTTP clients that obey the proxy settings, except for a server on this machine."""

import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from square.errors import SquareError

if TYPE_CHECKING:
    import httpx2

_SCHEMES = ("http", "https", "all")


def http_client(urls: Iterable[str], connections: int | None = None, **options: Any) -> "httpx2.Client":
    """A client for these addresses. `options` are those of `httpx2.Client`."""
    import httpx2

    limits = httpx2.Limits(max_connections=connections)
    if not getproxies().keys() & _SCHEMES:
        return httpx2.Client(limits=limits, **options)
    hosts = {_host(url) for url in urls} - {""}
    local = {host for host in hosts if is_this_machine(host)}
    if local == hosts:
        # With a transport of its own, a client does not read the proxy settings, which may be broken.
        return httpx2.Client(transport=httpx2.HTTPTransport(limits=limits), **options)
    check_proxy_settings()
    direct = {str(httpx2.URL(scheme="all", host=host)): None for host in local}
    return httpx2.Client(mounts=direct, limits=limits, **options)


def check_proxy_settings() -> None:
    """Raises if a setting cannot be used. Its value may hold a password, so it is never shown."""
    import httpx2

    settings = getproxies()
    if "*" in settings.get("no", "").replace(" ", "").split(","):
        return
    for scheme in sorted(settings.keys() & _SCHEMES):
        address = settings[scheme] if "://" in settings[scheme] else f"http://{settings[scheme]}"
        try:
            is_usable = bool(httpx2.URL(address).host)
            # Only building a transport shows whether the scheme is known. It is never used.
            httpx2.HTTPTransport(proxy=address, verify=False)
        except ImportError:
            raise SquareError(
                f"{_setting_name(scheme)} names a SOCKS proxy; run `pip install socksio`, or unset it"
            ) from None
        except (ValueError, httpx2.InvalidURL):
            is_usable = False
        if not is_usable:
            raise SquareError(
                f"{_setting_name(scheme)} is not a proxy's address; write http://HOST:PORT or "
                "socks5://HOST:PORT, or unset it"
            )


def proxy_setting(url: str) -> str | None:
    """The name of the setting that sends calls to this address through a proxy, if one does."""
    settings, host = getproxies(), _host(url)
    scheme = next((name for name in (urlsplit(url).scheme, "all") if name in settings), None)
    if scheme is None or proxy_bypass(urlsplit(url).netloc) or is_this_machine(host):
        return None
    return _setting_name(scheme)


def exempt_if_local(url: str) -> None:
    """For a library that makes its own client: adds a server on this machine to NO_PROXY."""
    host = _host(url)
    if getproxies().keys() & _SCHEMES and not proxy_bypass(host) and is_this_machine(host):
        os.environ["no_proxy"] = f"{getproxies().get('no', '')},{host}".lstrip(",")


@lru_cache
def is_this_machine(host: str) -> bool:
    if host.rstrip(".").rpartition(".")[2] == "localhost":
        return True
    # Behind a proxy, other machines' names often cannot be looked up at all.
    with suppress(OSError, ValueError):
        family, kind, _, _, place = socket.getaddrinfo(host, 80, type=socket.SOCK_DGRAM)[0]
        address = ip_address(place[0])
        if address.is_loopback or address.is_unspecified:
            return True
        # This sends nothing. The system picks a route, which starts at the address only if that is ours.
        with socket.socket(family, kind) as route:
            route.connect(place)
            return route.getsockname()[0] == place[0]
    return False


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _setting_name(scheme: str) -> str:
    variable = f"{scheme}_proxy"
    set_names = [name for name in (variable, variable.upper()) if os.environ.get(name)]
    return set_names[0] if set_names else "the system's proxy setting"
