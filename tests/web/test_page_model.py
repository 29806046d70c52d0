"""The page with an MLLM."""

import threading

from fakes import FakeMLLM, colour_answer, completion, counting_answer
from photos import scene
from playwright.sync_api import expect

from square import Assistant, Server
from square.web.service import Service

QUERY = "/?image=red/red-star.png&text=in+blue"
MARKUP = "<img src=x onerror=alert(1)>"


def test_the_model_follows_the_first_pass_and_its_caption_can_be_edited(user, serve, fixed_index, cache):
    turn = threading.Semaphore(0)
    model = FakeMLLM(lambda parts: turn.acquire(timeout=30) and colour_answer(parts).replace("thing", MARKUP))
    api = serve(Service(fixed_index, assistant=Assistant(model, topk=6, method="grid")))
    user.visit(api, QUERY)
    user.sees(fixed_index.search("red/red-star.png", "in blue", top=60))
    expect(user["#stage"]).to_contain_text("writing a caption")
    turn.release()
    expect(user["#caption"]).to_have_value(f"a blue {MARKUP}")
    expect(user["#stage"]).to_contain_text("reranking the top 6")
    user.type("#caption", "a yellow")
    turn.release(10)
    expect(user["#stage"]).to_have_text("The model reranked the top 6.")
    expect(user.names.first).to_have_text("blue-star.png")
    expect(user.tiles.first.locator(".fits")).to_be_visible()
    user.page.keyboard.type(" one")

    user.press("See the marked grid")
    expect(user["#grids img"]).not_to_have_js_property("naturalWidth", 0)
    expect(user["#grids"]).to_contain_text("Each number is a place in the first pass")
    assert user.can_reach_everything()
    user.press("Close")
    user.press("Use this caption")
    expect(user["#stage"]).to_have_text("The model reranked the top 6.")
    assert user.address["caption"] == ["a yellow one"]
    expect(user[".tile:nth-child(-n+6)"].filter(has_text="yellow")).not_to_have_count(0)
    user.tab_to("#caption")
    user.keys("Tab", "Enter")
    expect(user["#caption"]).to_have_value(f"a blue {MARKUP}")


def test_a_hanging_model_is_waited_for_once(user, serve, fixed_index, cache, server):
    end = threading.Event()
    server.script = lambda body: (end.wait(60), (200, completion("")))[1]
    assistant = Assistant(Server("big", server.url, timeout=1), topk=4, method="grid")
    user.visit(serve(Service(fixed_index, assistant=assistant)), QUERY)
    expect(user["#stage"]).to_contain_text("Keeping the first pass")
    end.set()
    expect(user["#stage"]).to_contain_text("no answer in 1 s")
    assert len(server.bodies) <= 1
    expect(user["#open-grids"]).to_be_hidden()
    user.type("#caption", "a yellow one\n")
    expect(user["#restore"]).to_be_visible()
    assert user.address["caption"] == ["a yellow one"]


def test_many_results_are_shown_as_heats_and_a_final(user, serve, index):
    for number in range(20):
        scene(number, (24, 18)).save(index.folder / f"{number}.png")
    assistant = Assistant(FakeMLLM(counting_answer), captions=False, topk=40, method="grid")
    user.visit(serve(Service(index, assistant=assistant)), f"{QUERY}&copies=1")
    user.press("See the marked grids")
    expect(user["#grids-text"]).to_contain_text("40 results are too many for one grid")
    expect(user["#grids-text"]).to_contain_text("in 2 heats, and the best of each heat met in a final")
    expect(user["#grids"]).not_to_contain_text("place in the first pass")
    shown = set()
    for name in ("Heat 1", "Heat 2", "Final"):
        user.press(name)
        shown.add(user["#grids img"].get_attribute("src"))
    assert len(shown) == 3 and user.can_reach_everything()


def test_a_model_that_cannot_read_grids_is_named(desktop, serve, fixed_index, cache):
    counting = FakeMLLM(counting_answer)
    counting.local = False
    desktop.visit(serve(Service(fixed_index, assistant=Assistant(counting, captions=False, topk=4))), QUERY)
    expect(desktop["#stage"]).to_contain_text("did not solve the test grids")
