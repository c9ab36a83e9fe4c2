"""Open pages in Chromium, and hear what its developer tools would show."""

import itertools
import json
import shutil
import subprocess
from contextlib import contextmanager

NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = next(filter(None, map(shutil.which, NAMES)), None)
FLAGS = (
    "--headless",
    "--no-sandbox",  # it cannot have one as root
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
)
LAYOUT_FAULTS = """
document.querySelectorAll("details").forEach(part => part.open = true);
[
  ...[...document.images].filter(image => !image.naturalWidth).map(image => `broken: ${image.alt}`),
  ...(document.body.innerText.trim() ? [] : ["the page is empty"]),
  ...(document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : []),
]
"""


class Browser:
    """A Chromium that speaks the DevTools protocol over a pipe, as JSON that ends in a NUL."""

    def __init__(self, process):
        self.process, self.numbers, self.unread, self.events = process, itertools.count(), b"", []

    def faults_of(self, page, width):
        """List a page's console errors, its requests for anything else, and faults of layout."""
        target = self.call("Target.createTarget", url="about:blank")
        session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable", session)
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", session, **screen)
        self.events.clear()
        self.call("Page.navigate", session, url=page.as_uri())
        while not any(event["method"] == "Page.loadEventFired" for event in self.events):
            self.receive()
        layout = self.call(
            "Runtime.evaluate", session, expression=LAYOUT_FAULTS, returnByValue=True
        )
        self.call("Target.closeTarget", **target)
        faults = layout["result"]["value"]
        for event in self.events:
            method, details = event["method"], event["params"]
            if method == "Network.requestWillBeSent":
                address = details["request"]["url"]
                if address != page.as_uri() and not address.startswith("data:"):
                    faults.append(f"request: {address}")
            elif method in (
                "Log.entryAdded",
                "Runtime.consoleAPICalled",
                "Runtime.exceptionThrown",
            ):
                faults.append(f"console: {details}")
        return faults

    def call(self, method, session=None, **params):
        message = {"id": next(self.numbers), "method": method, "params": params, **(session or {})}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self.receive()).get("id") != message["id"]:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def receive(self):
        while b"\0" not in self.unread:
            more = self.process.stdout.read(1 << 20)
            assert more, "Chromium has stopped"
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message


@contextmanager
def chromium(profile):
    on_3_and_4 = ("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh")
    command = [*on_3_and_4, CHROMIUM, *FLAGS, f"--user-data-dir={profile}"]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
