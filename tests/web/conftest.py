from contextlib import ExitStack
from itertools import product

import pytest
from browser import SCREENS, serving
from fakes import ColourEncoder
from user import user_at

from square import Index
from square.pictures.drawing import COLOURS, SHAPES, draw_shape
from square.web.service import Service


def draw_shapes(root):
    for colour, shape in product(COLOURS, SHAPES):
        (root / "photos" / colour).mkdir(parents=True, exist_ok=True)
        draw_shape(shape, colour).save(root / "photos" / colour / f"{colour}-{shape}.png")
    return root / "photos"


@pytest.fixture
def index(tmp_path, cache, encoder):
    """24 drawn shapes, which a test may change."""
    return Index(draw_shapes(tmp_path))


@pytest.fixture(scope="session")
def fixed_index(tmp_path_factory):
    """The same shapes, which no test changes."""
    root = tmp_path_factory.mktemp("fixed")
    return Index(draw_shapes(root), encoder=ColourEncoder(), cache=root / "cache")


@pytest.fixture(scope="module")
def site(fixed_index):
    fixed_index.update()
    with serving(Service(fixed_index, update=False)) as api:
        yield api


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda service, **options: stack.enter_context(serving(service, **options))


@pytest.fixture(params=SCREENS)
def user(request, serve):
    """Runs a test at a desktop and on a phone. It takes `serve`, so that the user leaves first."""
    yield user_at(request.param)
    user_at(request.param).leave()


@pytest.fixture
def desktop(serve):
    yield user_at("desktop")
    user_at("desktop").leave()
