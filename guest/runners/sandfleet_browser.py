"""A headless Chromium, started on import and driven over its DevTools pipe.

`page` is for programs. `main()` is the tool `browse`: its arguments come on standard input, as JSON.
"""
from __future__ import annotations

import base64
import fcntl
import glob
import json
import os
import re
import select
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

START_S, CALL_S, LOAD_S, ELEMENT_S, QUIET_S, BROWSE_S = 50, 20, 10, 5, 3, 50
MOST_CONTENT, MOST_VALUE_BYTES, MOST_VALUES_BYTES, MOST_REPLY_BYTES = 500_000, 100_000, 400_000, 4_900_000
PROXY = os.environ.get("http_proxy", "")
FLAGS = """
    --headless --remote-debugging-pipe --no-startup-window --no-first-run --no-sandbox --no-zygote --disable-gpu
    --in-process-gpu --disable-site-isolation-trials --renderer-process-limit=1 --disable-back-forward-cache
    --disable-background-networking --disable-component-update --disable-sync --disable-field-trial-config
    --disable-extensions --disable-component-extensions-with-background-pages --disable-default-apps --disable-breakpad
    --disable-auto-reload --disable-hang-monitor --disable-domain-reliability --no-pings --password-store=basic
    --deny-permission-prompts --hide-scrollbars --mute-audio --log-level=2 --enable-features=NetworkServiceInProcess2
""".split() + ["--disable-features=" + ",".join("""
    AutofillServerCommunication HttpsUpgrades HttpsFirstBalancedModeAutoEnable HttpsFirstModeIncognito MediaRouter
    NetworkTimeServiceQuerying OptimizationHints Translate PaintHolding RenderDocument SpareRendererForSitePerProcess
    WebUIOmniboxPopup WebUIOmniboxAimPopup PreloadTopChromeWebUI InitialWebUI WebUIReloadButton
""".split()),
    # Some background services have no switch. They get a proxy that does not exist, and only the page's browser context
    # gets the real one.
    "--proxy-server=nowhere.invalid", "--host-resolver-rules=MAP nowhere.invalid ~NOTFOUND"]
# These features would use the page's browser context: the captive portal check, preconnects and lookups.
PREFERENCES = {"alternate_error_pages": {"enabled": False}, "net": {"network_prediction_options": 2},
               "safebrowsing": {"enabled": False}, "search": {"suggest_enabled": False}}
WARM_UP = "data:text/html,<h1>a</h1><i>b</i><pre>c</pre><input><p style=font-family:sans-serif>d<script>1</script>"
NEXT_FRAME = "() => new Promise(done => { requestAnimationFrame(() => setTimeout(done)); setTimeout(done, 250) })"
LOCATE = """(selector, must_show) => {
    const shows = item => item.getClientRects().length && item.checkVisibility({visibilityProperty: true});
    const element = [...document.querySelectorAll(selector)].find(item => !must_show || shows(item));
    if (!element || !must_show) return !!element;
    element.scrollIntoView({block: 'center', inline: 'center', behavior: 'instant'});
    for (const link of [element.closest('a'), element.form])  // There is only one tab.
        if (link?.target == '_blank') link.target = '_self';
    const box = (globalThis.found = element).getClientRects()[0];
    const [x, y] = [box.x + box.width / 2, box.y + box.height / 2], top = document.elementFromPoint(x, y);
    const is_hit = !top || element.contains(top) || top.contains(element) || top.closest('label')?.control == element;
    return {x, y, cover: is_hit ? '' : top.cloneNode().outerHTML.slice(0, 200)} }"""
# Sets a date, colour or range field directly, since keystrokes would fill its parts in the locale's order.
SET_VALUE = """text => {
    if (!/^(date|time|datetime-local|month|week|color|range)$/.test(found.type)) return null;
    found.value = text;
    for (const name of ['input', 'change']) found.dispatchEvent(new Event(name, {bubbles: true}));
    return found.value == text.toLowerCase() || found.value == text }"""
# innerText leaves out shadow trees and frames, so their text is appended to the page's.
TEXT = """most => {
    const within = root => [...root.querySelectorAll('*')].filter(item => item.shadowRoot || item.contentDocument)
        .filter(item => item.checkVisibility()).flatMap(item => item.shadowRoot
            ? [...[...item.shadowRoot.childNodes].map(shown), ...within(item.shadowRoot)] : of(item.contentDocument));
    const shown = node => node.nodeType == Node.TEXT_NODE ? node.data : node.checkVisibility?.() && node.innerText;
    const of = page => [page.body?.innerText ?? page.documentElement?.textContent, ...within(page)];
    return of(document).filter(text => text && text.trim()).join('\\n').slice(0, 2 * most) }"""
FOCUS = """() => {
    found.focus();
    if (found.isContentEditable) getSelection().selectAllChildren(found); else found.select?.();
    return found.isContentEditable || document.activeElement == found && !found.readOnly }"""


class BrowserError(Exception):
    """A failure whose message is one sentence for the caller."""


class Overdue(BrowserError):
    pass


class Page:
    def __init__(self) -> None:
        self.http_status: int | None = None
        self._deadline = float("inf")
        self._buffer = bytearray()
        self._replies: dict[int, Any] = {}
        self._pending: set[str] = set()
        self._document: dict[str, Any] = {}  # The main frame's latest request, and its outcome.
        self._session = self._frame = ""
        self._last_id = self._changes = 0
        self._is_loading = self._has_crashed = False
        folder = tempfile.mkdtemp(prefix="chromium-")
        try:
            self._spawn(folder)
            self._attach()
        except (BrowserError, OSError) as error:
            with open(f"{folder}/log", "a+", errors="replace") as log:
                log.seek(0)
                lines = [line for line in log if ":dbus/" not in line]  # Chromium's D-Bus errors are harmless.
            sys.exit(f"Chromium did not start: {''.join(lines[-10:]).strip() or error}")

    def goto(self, url: str) -> None:
        if not re.match(r"(?i)https?://|data:", url):
            raise BrowserError("Only URLs that begin with http://, https:// or data: can be opened.")
        self._document = {}
        try:
            error = self._call("Page.navigate", url=url).get("errorText")
        except Overdue:
            self._call("Page.stopLoading")
            raise BrowserError(f"{url[:200]} did not answer in time.") from None
        if error == "net::ERR_ABORTED":
            raise BrowserError(f"{url[:200]} is a download or has no content, so there is no page to show.")
        if error:
            self._document = {"url": url, **self._document, "error": error}
        self._settle()

    def click(self, selector: str) -> None:
        end = time.monotonic() + ELEMENT_S
        while cover := (point := self._locate(selector, True)).pop("cover"):
            if time.monotonic() > end:
                raise BrowserError(f"The element {selector[:200]!r} is covered by {cover}: close that first.")
            self._wait(lambda: False, 0.03)
        self._send("Input.dispatchMouseEvent", type="mouseMoved", **point)
        for kind in ("mousePressed", "mouseReleased"):
            self._call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)
        self._settle()

    def type(self, selector: str, text: str, submit: bool = False) -> None:
        """Replaces what the field holds."""
        self._locate(selector, True)
        if not self._script(FOCUS):
            raise BrowserError(f"The element {selector[:200]!r} does not take text.")
        if (is_set := self._script(SET_VALUE, text)) is not None:
            if not is_set:
                raise BrowserError(f"The field {selector[:200]!r} takes HTML's own form, such as 2026-03-29 or 09:30.")
            text = ""
        elif len(text) > 100 or not text.isprintable() or not text:  # Keys are slow, and a newline would submit.
            self._call("Input.insertText", text=text)
            text = ""
        for letter in text + "\r" * submit:
            code = ord(letter.upper()) if re.match(r"[a-zA-Z0-9 \r]", letter) else 0
            key: dict[str, Any] = {"key": "Enter" if letter == "\r" else letter, "windowsVirtualKeyCode": code}
            self._send("Input.dispatchKeyEvent", type="keyDown", text=letter, **key)
            self._call("Input.dispatchKeyEvent", type="keyUp", **key)
        self._settle()

    def wait_for(self, selector: str) -> None:
        self._locate(selector, False)
        self._settle()

    def evaluate(self, script: str) -> Any:
        """Returns the script's last value, awaited and converted through JSON. A value that is too large is returned as
        the start of its JSON text."""
        result = self._result("Runtime.evaluate", expression=script, replMode=True, awaitPromise=True)
        text = json.dumps(result.get("value"))
        if special := result.get("unserializableValue"):  # A BigInt, -0, or what JSON has no number for.
            text = special[:-1] if special.endswith("n") else "-0.0" if special == "-0" else json.dumps(special)
        if "objectId" in result:
            spell = "(_, each) => typeof each === 'number' && !isFinite(each) ? String(each) : each"
            function = (f"async function() {{ return JSON.stringify(await this, {spell})"
                        f"?.slice(0, {MOST_VALUE_BYTES + 1}) }}")
            text = self._result("Runtime.callFunctionOn", functionDeclaration=function, objectId=result["objectId"],
                                awaitPromise=True).get("value", "null")
        self._settle()
        with suppress(ValueError, RecursionError):
            if len(json.dumps(value := json.loads(text))) <= MOST_VALUE_BYTES:
                return value
        return text[:MOST_VALUE_BYTES // 12] + "... (cut)"  # A character takes up to 12 bytes.

    def text(self, most: int = 2**29) -> str:
        return str(self._script(TEXT, most))[:most]  # JavaScript counts some characters twice.

    def html(self, most: int = 2**29) -> str:
        return str(self._script("""most => [...document.childNodes].map(node => node.outerHTML ??
            new XMLSerializer().serializeToString(node)).join('').slice(0, 2 * most)""", most))[:most]

    def screenshot(self) -> bytes:
        """A PNG of the viewport."""
        return base64.b64decode(self._call("Page.captureScreenshot")["data"])

    def _spawn(self, folder: str) -> None:
        program = shutil.which("chromium") or "chromium"
        if os.path.realpath(program) == "/usr/bin/chromium":  # Debian's wrapper fails without /etc/chromium.d.
            program = shutil.which("/usr/lib/chromium/chromium") or program
        os.makedirs(f"{folder}/profile/Default")
        with open(f"{folder}/profile/Default/Preferences", "w") as file:
            json.dump(PREFERENCES, file)
        trust_hosts_authorities(folder)
        self._link, far_end = socket.socketpair()
        # Keep clear of descriptors 3 and 4.
        with far_end, open(fcntl.fcntl(far_end, fcntl.F_DUPFD_CLOEXEC, 5)) as theirs:
            files: list[Any] = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), number) for number in (3, 4)]
            files += [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in (0, 1)]
            files += [(os.POSIX_SPAWN_OPEN, 2, f"{folder}/log", os.O_WRONLY | os.O_CREAT, 0o600)]
            # In a session of its own, Chromium survives the interrupt of a cell. It exits when the socket closes.
            os.posix_spawnp(program, [program, *FLAGS, f"--user-data-dir={folder}/profile"],
                            {**os.environ, "HOME": folder}, file_actions=files, setsid=True)

    def _attach(self) -> None:
        self._call("Browser.getVersion", START_S)
        context = self._call("Target.createBrowserContext", proxyServer=PROXY or "direct://",
                             proxyBypassList="<-loopback>")
        self._call("Browser.setDownloadBehavior", behavior="deny", **context)
        self._frame = self._call("Target.createTarget", url="about:blank", **context)["targetId"]
        self._session = self._call("Target.attachToTarget", targetId=self._frame, flatten=True)["sessionId"]
        self._call("Page.enable")
        self._call("Network.enable", maxTotalBufferSize=0)
        self._call("Network.setBlockedURLs", urls=["*/favicon.ico"])  # The page did not ask for the icon.
        self._call("Emulation.setDeviceMetricsOverride", width=1280, height=800, deviceScaleFactor=1, mobile=False)
        self._call("Emulation.setFocusEmulationEnabled", enabled=True)  # Or a pop-up would stop the page drawing.
        self.goto(WARM_UP)
        self.screenshot()  # Waits for the first paint, which is the slow one.
        self.goto("data:text/html,")

    def _send(self, method: str, **params: object) -> int:
        self._last_id += 1
        session = {"sessionId": self._session} if self._session else {}
        message = json.dumps({"id": self._last_id, "method": method, "params": params, **session})
        with suppress(ConnectionError):  # The next read reports the failure.
            self._link.sendall(message.encode() + b"\0")
        return self._last_id

    def _call(self, method: str, patience_s: float = CALL_S, **params: object) -> Any:
        self._replies.clear()
        number = self._send(method, **params)
        if not self._wait(lambda: number in self._replies, patience_s):
            raise Overdue("The page did not respond in time: a script, a promise or the list of actions is too slow.")
        reply = self._replies.pop(number)
        if "error" in reply:
            raise BrowserError(f"{method} failed: {reply['error']['message']}.")
        return reply["result"]

    def _wait(self, is_done: Callable[[], object], patience_s: float) -> bool:
        end = min(time.monotonic() + patience_s, self._deadline)
        while not is_done():
            if self._has_crashed:
                raise BrowserError("The browser crashed, most likely because the page needs too much memory.")
            if (left := end - time.monotonic()) <= 0 or not select.select([self._link], [], [], left)[0]:
                return False
            data = b""
            with suppress(ConnectionError):
                data = self._link.recv(1 << 18)
            self._has_crashed = not data
            self._buffer += data
            if b"\0" in data:
                *messages, self._buffer = self._buffer.split(b"\0")
                for message in messages:
                    self._receive(json.loads(message.decode(errors="replace")))
        return True

    def _receive(self, message: dict[str, Any]) -> None:
        event, params = message.get("method"), message.get("params", {})
        request, is_main = params.get("requestId"), params.get("frameId") == self._frame
        if "id" in message:
            self._replies[message["id"]] = message
        elif event in ("Inspector.targetCrashed", "Target.detachedFromTarget"):
            self._has_crashed = True
        elif event == "Page.javascriptDialogOpening":  # Dismissing "Leave this page?" would cancel the navigation.
            self._send("Page.handleJavaScriptDialog", accept=params["type"] == "beforeunload")
        elif event in ("Page.frameStartedLoading", "Page.frameStoppedLoading") and is_main:
            self._is_loading = event == "Page.frameStartedLoading"
            self._changes += 1
        elif event == "Page.frameNavigated" and params["frame"]["id"] == self._frame:
            self._pending.clear()
            self.http_status = self._document.get("status") if self._document.get("url", "")[:4] == "http" else None
        elif event == "Network.requestWillBeSent" and is_main:
            if params.get("type") == "Document":
                self._document = {"id": request, "url": params["request"]["url"]}
            elif params.get("type") in ("Fetch", "XHR", "Script", "Stylesheet") and params["loaderId"]:
                self._pending.add(request)
                self._changes += 1
        elif event == "Network.responseReceived" and request == self._document.get("id"):
            headers = map(str.lower, params["response"]["headers"])
            self._document.update(status=params["response"]["status"], is_denied="x-sandfleet-denied" in headers)
        elif event in ("Network.loadingFinished", "Network.loadingFailed"):
            self._pending.discard(request)
            if request == self._document.get("id") and "errorText" in params and not params.get("canceled"):
                self._document["error"] = params["errorText"]

    def _result(self, method: str, patience_s: float = CALL_S, **params: object) -> Any:
        reply = self._call(method, patience_s, **params)
        if "exceptionDetails" in reply:
            thrown = reply["exceptionDetails"].get("exception", {})
            text = str(thrown.get("description", thrown.get("value"))).partition("\n    at ")[0]
            raise BrowserError(f"The script or selector failed with {text[:500].rstrip('.')}.")
        return reply["result"]

    def _script(self, function: str, *arguments: object, patience_s: float = CALL_S) -> Any:
        """Calls a JavaScript function in an isolated world, where the page cannot have redefined anything."""
        def run() -> Any:
            world = self._call("Page.createIsolatedWorld", patience_s, frameId=self._frame, worldName="sandfleet")
            return self._result("Runtime.callFunctionOn", patience_s, functionDeclaration=function, awaitPromise=True,
                                arguments=[{"value": item} for item in arguments], returnByValue=True, **world)

        for _ in range(5):
            try:
                return run().get("value")
            except BrowserError as error:
                if not re.match(r"\w+\.\w+ failed: .*(context|navigated)", str(error)):
                    raise
        raise BrowserError("The page keeps navigating, so it cannot be read.")

    def _locate(self, selector: str, must_show: bool) -> Any:
        end = time.monotonic() + (ELEMENT_S if must_show else LOAD_S)
        while not (found := self._script(LOCATE, selector, must_show)):
            if time.monotonic() > end:
                raise BrowserError(f"No {'visible ' * must_show}element matches {selector[:200]!r}: check the HTML.")
            self._wait(lambda: False, 0.03)
        return found

    def _settle(self) -> None:
        """Waits until the page has loaded and has drawn a frame without making new requests, or until time runs out."""
        end = min(time.monotonic() + LOAD_S, self._deadline - 2)  # Leaves time to read what is there.
        quiet_end = 0.0
        while self._wait(lambda: not self._is_loading, end - time.monotonic()):
            quiet_end = quiet_end or time.monotonic() + QUIET_S
            self._wait(lambda: not self._pending or self._is_loading, min(quiet_end, end) - time.monotonic())
            changes = self._changes
            try:
                self._script(NEXT_FRAME, patience_s=max(end - time.monotonic(), 1))
            except Overdue:
                self._stop()
                break
            if self._is_loading and time.monotonic() < end:
                quiet_end = 0.0
            elif changes == self._changes or time.monotonic() > min(quiet_end, end):
                break
        else:
            self._stop()
        self._pending.clear()  # So that a long poll delays only one step.
        self._check_document()

    def _stop(self) -> None:
        """Stops any navigation and any endless script, since the page answers no call during either."""
        self._call("Page.stopLoading")
        self._is_loading = False
        try:
            self._script("() => 0", patience_s=1)
        except Overdue:
            self._call("Runtime.terminateExecution")

    def _check_document(self) -> None:
        url, error = self._document.get("url", ""), self._document.pop("error", None)
        if self._document.pop("is_denied", False) and PROXY and url.startswith("http:"):
            raise BrowserError(f"Access to {url[:200]} was denied: {self.text(500)}")
        if error == "net::ERR_TUNNEL_CONNECTION_FAILED":
            raise BrowserError(f"The proxy did not connect to {url[:200]}: {ask_proxy_why(url)}")
        if error and "status" not in self._document:  # An error status with no body is still an answer.
            raise BrowserError(f"Could not load {url[:200]}: {error}.")


def trust_hosts_authorities(home: str) -> None:
    """Makes Chromium trust the authorities in /etc/ssl. It has its own list and takes others only from NSS, so p11-kit
    is registered there."""
    for module in glob.glob("/usr/lib/*/pkcs11/p11-kit-trust.so")[:1]:
        os.makedirs(f"{home}/.pki/nssdb")
        with open(f"{home}/.pki/nssdb/pkcs11.txt", "w") as file:
            file.write(f"library=\nname=NSS Internal PKCS #11 Module\nparameters=configdir='sql:{home}/.pki/nssdb'\n"
                       f"NSS=Flags=internal,critical\n\nlibrary={module}\nname=host\n\n")


def ask_proxy_why(url: str) -> str:
    """Repeats the CONNECT. Chromium hides the proxy's answer, which alone tells a denial from a host that is down."""
    import http.client
    with suppress(OSError, ValueError, http.client.HTTPException):
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2] + ("" if parts.port else ":443")
        connection = http.client.HTTPConnection(urlsplit(PROXY).netloc, timeout=QUIET_S)
        connection.request("CONNECT", host, headers={"Host": host})
        with connection.getresponse() as reply:
            if reply.getheader("X-Sandfleet-Denied") is not None:
                return "access was denied: " + reply.read(500).decode(errors="replace")
    return "the host is unreachable."


def well_formed(text: str) -> str:
    """A lone surrogate is not valid text, so it is written as an escape."""
    return text.encode(errors="backslashreplace").decode()


def browse(request: dict[str, Any]) -> dict[str, Any]:
    page._deadline = time.monotonic() + BROWSE_S
    page.goto(request["url"])
    values: list[Any] = []
    for action in request.get("actions") or []:
        if len(action.keys() & {"click", "type", "wait_for", "evaluate"}) != 1:
            raise BrowserError("Each action needs just one of click, type, wait_for and evaluate.")
        if "click" in action:
            page.click(action["click"])
        elif "type" in action:
            page.type(action["type"], action.get("text", ""), bool(action.get("submit")))
        elif "wait_for" in action:
            page.wait_for(action["wait_for"])
        else:
            value = page.evaluate(action["evaluate"])
            values.append(value if len(json.dumps([values, value])) <= MOST_VALUES_BYTES else "... (cut)")
    url, title = page._script("() => [location.href.slice(0, 8000), document.title.slice(0, 2000)]")
    if url.startswith("chrome-error:"):  # What Chromium shows for an error status with no body.
        url = page._document.get("url", url)[:8000]
    reply = {"url": url, "title": well_formed(title), "http_status": page.http_status, "content": "",
             # As text, it is passed on unchanged.
             "truncated": False, "evaluated": json.dumps(values, separators=(",", ":"))}
    if request.get("format") == "screenshot":
        return {**reply, "png_base64": base64.b64encode(page.screenshot()).decode()}
    whole = well_formed((page.html if request.get("format") == "html" else page.text)(MOST_CONTENT + 1))
    content = whole[:MOST_CONTENT]
    while len(json.dumps([reply, content])) > MOST_REPLY_BYTES:
        content = content[:len(content) * 9 // 10]
    return {**reply, "content": content, "truncated": content != whole}


def main() -> None:
    try:
        reply = json.dumps(browse(json.load(sys.stdin.buffer)))
    except BrowserError as error:
        print(*str(error).split(), file=sys.stderr, flush=True)
        os._exit(1)
    print(reply, flush=True)
    os._exit(0)


page = Page()
