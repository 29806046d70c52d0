"""Users' caches are addressed by these hashes. Changing one strands what they paid or waited for."""

from PIL import Image

from square.data import tie_key
from square.encoders import EncoderInfo
from square.item import WHOLE, View
from square.mllms import Server
from square.mllms.answers import request_key
from square.mllms.base import Request
from square.store.embedder import view_key
from square.system.files import fingerprint


def test_an_answers_key():
    request = Request((Image.new("RGB", (2, 2), "red"), "What?"))
    assert (
        request_key(Server("m", "http://localhost/v1").identity, request)
        == "e3d8d38af0e626af39daa0fe8dea33ee"
    )


def test_the_keys_of_vectors():
    assert EncoderInfo("any", "abc", "fp32").key == "43c63cbfa860499d00e07bbfcba496b5"
    assert view_key("0" * 32, WHOLE) == "0" * 32
    assert view_key("0" * 32, View((1, 2, 3, 4), pad=True)) == "f50895d0198045e06a8b63211d00f4bd"
    assert view_key("0" * 32, View(box=(0.1, 0.2, 0.3, 0.4), time=12.0)) == "0538163f0929983437d802b1448c6c7c"
    assert fingerprint("in blue") == "6983d4251512214c9fde361684de6bf7"


def test_the_order_of_ties():
    assert tie_key("a.jpg").hex() == "fe47f0026e12a789"
