"""A person at the search page, who types key by key, and clicks or taps only what can be seen."""

from functools import cache
from urllib.parse import parse_qs, urlsplit

from browser import SCREENS, chromium, faults_of, press, until
from playwright.sync_api import expect


class Held:
    """The page's next request to one route, which waits until it is released."""

    def __init__(self, page, route):
        self.page, self.routes = page, []
        page.route(f"**/api/{route}", lambda route: self.routes.append(route), times=1)

    def release(self):
        # Playwright takes in events only while it is called.
        until(lambda: self.page.title() and self.routes)
        self.routes.pop().continue_()


class User:
    def __init__(self, screen):
        self.on_phone = screen == "phone"
        permissions = ["clipboard-read", "clipboard-write"]
        context = chromium().new_context(**SCREENS[screen], locale="en-US", permissions=permissions)
        self.page = context.new_page()
        self.faults = faults_of(self.page, "http://127.0.0.1:")
        # For what Playwright has no call: a finger's drag, and a file's drop.
        self.devtools = context.new_cdp_session(self.page)
        self.names, self.tiles = self.page.locator(".tile .name"), self.page.locator(".tile")
        self.chips, self.alert = self.page.locator(".chip"), self.page.get_by_role("alert")

    def visit(self, api, path="/"):
        self.page.goto(str(api.base_url) + path)
        expect(self.page.locator("#heading:not(:empty), #error:visible, #who:visible").first).to_be_visible()

    def leave(self):
        self.page.unroute_all(behavior="ignoreErrors")
        if self.page.url != "about:blank":
            self.page.evaluate("sessionStorage.clear()")
            self.page.goto("about:blank")
        faults, self.faults[:] = list(self.faults), []
        assert not faults, faults

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def press(self, target):
        """Clicks or taps an element, or the button with this name."""
        if isinstance(target, str):
            target = self.page.get_by_role("button", name=target, exact=True)
        press(target)

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type(self, selector, text):
        """Replaces what a field holds."""
        self.press(self[selector])
        self.keys("ControlOrMeta+a")
        self.page.keyboard.type(text)

    def choose(self, label, text):
        """Picks an entry of a list, by typing its first letters."""
        self.press(self.page.locator("label", has_text=label))
        self.page.keyboard.type(text)

    def tick(self, text):
        self.press(self["#panel"].get_by_text(text, exact=True))

    def tab_to(self, selector):
        for _ in range(40):
            self.keys("Tab")
            if self[f"{selector}:focus"].count():
                return
        raise AssertionError(f"Tab does not reach {selector}")

    def open_options(self):
        if self.on_phone:
            self.press("Options")

    def pick(self, button, *files):
        with self.page.expect_file_chooser() as chooser:
            self.press(button)
        chooser.value.set_files(list(files))

    def drop(self, path, shift=False):
        data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            event = {"type": step, "x": 200, "y": 400, "data": data, "modifiers": 8 * shift}
            self.devtools.send("Input.dispatchDragEvent", event)

    def drag(self, selector, start, end):
        """From one spot of an element to another, both in fractions of it."""
        area = self[selector].bounding_box()
        spots = [
            {"x": area["x"] + x * area["width"], "y": area["y"] + y * area["height"]} for x, y in (start, end)
        ]
        if self.on_phone:
            for step, points in (("touchStart", spots[:1]), ("touchMove", spots[1:]), ("touchEnd", [])):
                self.devtools.send("Input.dispatchTouchEvent", {"type": step, "touchPoints": points})
                # A quicker finger would fling, and the next tap would only stop that.
                self.page.wait_for_timeout(200)
        else:
            self.page.mouse.move(**spots[0])
            self.page.mouse.down()
            self.page.mouse.move(**spots[1])
            self.page.mouse.up()

    def hold(self, route):
        return Held(self.page, route)

    def tile(self, name):
        return self.page.locator(".tile", has_text=name)

    def view(self, name):
        self.press(self.tile(name).first.get_by_label("Large view"))

    def use_tool(self, name, tool):
        """A mouse finds a result's tools on its tile, and a finger in the large view."""
        if self.on_phone:
            self.view(name)
            self.press(self["#viewer"].get_by_role("button", name=tool, exact=True))
        else:
            self.press(self.tile(name).get_by_label(tool, exact=True))

    @property
    def address(self):
        return parse_qs(urlsplit(self.page.evaluate("location.href")).query)

    def sees(self, hits):
        expect(self.names).to_have_text([hit.path.name for hit in hits])

    def can_reach_everything(self):
        """Whether each control is large enough for a finger, and nothing needs sideways scrolling."""
        small = """[...document.querySelectorAll("button, select, a, .pill, input:not([type=checkbox])")]
          .filter((one) => one.checkVisibility() && Math.min(one.offsetWidth, one.offsetHeight) < 44)
          .map((one) => one.outerHTML)"""
        assert not self.on_phone or self.page.evaluate(small) == []
        return self.page.evaluate("document.documentElement.scrollWidth") <= self.page.viewport_size["width"]


# A new tab costs more than most tests do, so each screen keeps one.
user_at = cache(User)
