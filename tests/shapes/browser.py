"""A headless Chromium, driven over its DevTools pipe."""

import json
import os
import subprocess

# Containers have no user namespaces for the sandbox, and the page needs no network.
FLAGS = "--no-sandbox --disable-gpu --disable-background-networking --window-size=1400,900"


class Browser:
    def __init__(self, profile):
        # Chromium takes its commands on descriptor 3, and answers on 4.
        command = (
            f"exec chromium-headless-shell {FLAGS} --host-resolver-rules='MAP * ~NOTFOUND' "
            '--remote-debugging-pipe --user-data-dir="$0" 3<&0 4>&1 </dev/null >&2'
        )
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(["sh", "-c", command, profile], stdin=pipe, stdout=pipe)
        self._unread = b""
        self._count = 0
        self._session = {}
        self.events = []
        page = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **page)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")

    def close(self):
        self._process.stdin.close()
        self._process.wait(timeout=60)

    def call(self, method, **params):
        self._count += 1
        request = {"id": self._count, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        reply = self._read_until(lambda message: message.get("id") == self._count)
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        if not self.seen("Page.loadEventFired"):
            self._read_until(lambda message: message.get("method") == "Page.loadEventFired")

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, script):
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map((element) => element.textContent)")

    def type(self, selector, text):
        self.evaluate(f"{_element(selector)}.focus(); {_element(selector)}.select()")
        self.call("Input.insertText", text=text)

    def press(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key)

    def click(self, selector):
        box = self.evaluate(f"{_element(selector)}.getBoundingClientRect().toJSON()")
        point = {"x": box["x"] + 2, "y": box["y"] + box["height"] / 2}
        for step in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=step, button="left", clickCount=1, **point)

    def _read_until(self, wanted):
        while True:
            while b"\0" not in self._unread:
                chunk = os.read(self._process.stdout.fileno(), 1 << 16)
                assert chunk, "Chromium has exited"
                self._unread += chunk
            text, self._unread = self._unread.split(b"\0", 1)
            self.events.append(json.loads(text))
            if wanted(self.events[-1]):
                return self.events[-1]


def _element(selector):
    return f"document.querySelector({json.dumps(selector)})"
