"""Drives Debian's headless Chromium as a user would, through the DevTools protocol on a pair of pipes."""

import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

PATIENCE = 60  # seconds
KEY_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, " ": 32,
             "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
SHIFT = 8
FRAME_HEIGHT = 18  # in the page's flame graph

# Resolves once what has been drawn so far is on the screen.
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


class BrowserError(Exception):
    pass


class Browser:
    """One tab. `problems` has the page's exceptions and complaints, and `requests` the URLs that it asked for."""

    def __init__(self) -> None:
        self.directory = tempfile.mkdtemp(prefix="wholestack-chromium-")
        flags = [
            "--remote-debugging-pipe", f"--user-data-dir={self.directory}", "--disable-gpu",
            "--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),  # It has none for root.
        ]
        # It takes commands on descriptor 3, and answers on 4.
        shell = 'exec chromium-headless-shell "$@" 3<&0 4>&1 </dev/null >&2'
        with open(Path(self.directory, "log"), "wb") as log:
            self.process = subprocess.Popen(["sh", "-c", shell, "sh", *flags],
                                            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, bufsize=0)
        self.unread = b""
        self.last_id = 0
        self.session: dict[str, str] = {}
        self.problems: list[str] = []
        self.requests: list[str] = []
        self.loaded: set[str] = set()  # navigations, by id
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(1280, 800)

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate(timeout=PATIENCE)  # It ends when its pipe does.
        shutil.rmtree(self.directory, ignore_errors=True)

    def receive(self) -> Any:
        assert self.process.stdout
        while b"\0" not in self.unread:
            is_ready = select.select([self.process.stdout], [], [], PATIENCE)[0]
            if not (more := is_ready and self.process.stdout.read(1 << 20)):
                raise BrowserError(f"Chromium does not answer: {Path(self.directory, 'log').read_text()}")
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        match message.get("method"):
            case "Runtime.exceptionThrown" | "Log.entryAdded" | "Page.javascriptDialogOpening":
                self.problems.append(json.dumps(message["params"]))
            case "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
            case "Page.lifecycleEvent" if message["params"]["name"] == "load":
                self.loaded.add(message["params"]["loaderId"])
        return message

    def call(self, method: str, **params: object) -> Any:
        assert self.process.stdin
        self.last_id += 1
        command = {"id": self.last_id, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self.receive()).get("id") != self.last_id:
            pass
        if "error" in message:
            raise BrowserError(f"{method}: {message['error']}")
        return message["result"]

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in answer:
            raise BrowserError(f"{expression}: {answer['result'].get('description')}")
        return answer["result"].get("value")

    def wait_until(self, condition: str) -> None:
        self.evaluate(f"new Promise(function poll(done) {{ ({condition}) ? done() : setTimeout(poll, 5, done) }})")
        self.evaluate(PAINTED)

    def open(self, page: Path, fragment: str = "") -> None:
        """Loads it anew, and returns when it is drawn."""
        for url in ("about:blank", page.resolve().as_uri() + fragment):
            navigation = self.call("Page.navigate", url=url)["loaderId"]
            while navigation not in self.loaded:
                self.receive()
        self.wait_until("!summary.textContent.startsWith('Loading')")
        if not self.text("#status"):
            raise BrowserError(self.text("#summary"))

    def resize(self, width: int, height: int) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def prefer(self, scheme: str) -> None:
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def of(self, selector: str, expression: str) -> Any:
        """Evaluates an expression in which the element is `it`."""
        return self.evaluate(f"(it => {expression})(document.querySelector({json.dumps(selector)}))")

    def text(self, selector: str) -> str:
        return str(self.of(selector, "it.textContent"))

    def point(self, selector: str, across: float = 0.5, down: float | None = None) -> tuple[float, float]:
        """`across` is a part of the element's width, and `down` is in pixels."""
        box = self.of(selector, "(it.scrollIntoView({block: 'nearest'}), it.getBoundingClientRect().toJSON())")
        return box["x"] + across * box["width"], box["y"] + (box["height"] / 2 if down is None else down)

    def mouse(self, action: str, point: tuple[float, float], button: str = "left") -> None:
        self.call("Input.dispatchMouseEvent", type=f"mouse{action}", x=point[0], y=point[1], button=button, clickCount=1)

    def click(self, selector: str, across: float = 0.5, down: float | None = None) -> None:
        point = self.point(selector, across, down)
        self.mouse("Pressed", point)
        self.mouse("Released", point)

    def press(self, *keys: str, modifiers: int = 0) -> None:
        for key in keys:
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key, text=text, modifiers=modifiers,
                          windowsVirtualKeyCode=KEY_CODES.get(key, 0))

    def type(self, text: str) -> None:
        self.call("Input.insertText", text=text)
