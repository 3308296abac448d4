"""The `browse` tool, with a real Chromium."""

import base64
import shutil
import struct
import types

import pytest

from engines import make_certificates
from harness import config_with, need_program, need_root, serving, with_mount
from leases import call_tool
from servers import web_server

pytestmark = pytest.mark.xdist_group("browser")

PAGE = """<!doctype html><meta charset=utf-8><title>Shop</title><p id=stock>loading</p>
<script>fetch('/stock').then((reply) => reply.text()).then((text) => stock.textContent = text)</script>
<input id=query><button onclick="stock.textContent = 'asked for ' + query.value">Go</button>"""


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    need_program("chromium")
    folder = tmp_path_factory.mktemp("browser")
    with web_server(folder) as site, web_server(folder) as other:
        (folder / "shop.html").write_text(PAGE)
        (folder / "stock").write_text("42 in stock")
        (folder / "tracked.html").write_text(f"<img src='{other.url}/pixel'>text")
        # On a busy machine, Chromium's start can take longer than a call waits by default.
        config = f'[queue]\nmax_wait_s = 60\n[templates.browser]\nnetwork = ["{site.address}"]'
        with serving(folder, config_with(config, ("browser",))) as daemon:
            def browse(url=f"{site.url}/shop.html", **arguments):
                return call_tool(daemon, "browse", {"url": url, **arguments}).result()

            yield types.SimpleNamespace(daemon=daemon, site=site, other=other, browse=browse)
        assert other.seen == []


def test_page_that_needs_javascript_is_rendered_by_a_browser_that_was_waiting(web):
    web.daemon.wait_for_pool("browser", starting=0)
    result = web.browse()
    assert result["output"].startswith("42 in stock") and result["warm"] and "network_denied" not in result
    assert result["page"] == {"url": f"{web.site.url}/shop.html", "title": "Shop", "http_status": 200, "evaluated": []}


def test_typing_clicking_and_script(web):
    actions = [{"type": "#query", "text": "é'\"</b>"}, {"click": "button"}, {"evaluate": "document.title + 1"}]
    result = web.browse(actions=actions, format="html")
    assert "asked for é'\"&lt;/b&gt;" in result["output"] and result["page"]["evaluated"] == ["Shop1"]


def test_value_of_a_script_comes_unchanged(web):
    scripts = [r"({z: 1, a: [NaN, '\ud800']})", "2n ** 64n + 1n", "-1 / 0"]
    evaluated = web.browse(actions=[{"evaluate": script} for script in scripts])["page"]["evaluated"]
    assert evaluated == [{"z": 1, "a": ["NaN", "\ud800"]}, 2**64 + 1, "-Infinity"] and list(evaluated[0]) == ["z", "a"]


def test_text_has_shadow_trees_and_frames(web):
    page = "<p>page<div><template shadowrootmode=open><style>p{}</style><p>shadow</template></div><iframe srcdoc=frame>"
    assert web.browse("data:text/html," + page + "</iframe>")["output"].split() == ["page", "shadow", "frame"]


def test_date_is_typed_whatever_the_locale(web):
    actions = [{"type": "input", "text": "2024-03-05"}, {"evaluate": "document.querySelector('input').value"}]
    assert web.browse("data:text/html,<input type=date>", actions=actions)["page"]["evaluated"] == ["2024-03-05"]


def test_https_is_checked_against_the_hosts_authorities(start_daemon, tmp_path):
    need_root()
    need_program("chromium")
    trusted, unknown = (make_certificates(tmp_path / name) for name in ("trusted", "unknown"))
    (store := tmp_path / "store").mkdir()
    shutil.copy(trusted / "ca.pem", store / "ca-certificates.crt")
    (tmp_path / "index.html").write_text("secure")
    with web_server(tmp_path, trusted) as good, web_server(tmp_path, unknown) as bad:
        daemon = start_daemon(f'[templates.browser]\nnetwork = ["{good.address}", "{bad.address}"]', ("browser",),
                              through=with_mount(store, "/etc/ssl/certs"))
        assert call_tool(daemon, "browse", {"url": good.url}).result()["output"] == "secure"
        assert "ERR_CERT" in call_tool(daemon, "browse", {"url": bad.url}).result()["stderr"]


def test_screenshot(web):
    (image,) = web.browse(format="screenshot")["images"]
    png = base64.b64decode(image["data_base64"])
    assert (image["mime_type"], png[1:4], struct.unpack(">II", png[16:24])) == ("image/png", b"PNG", (1280, 800))


def test_denials_are_reported_for_the_page_and_for_its_parts(web):
    page, part = web.browse(web.other.url), web.browse(f"{web.site.url}/tracked.html")
    assert page["status"] == "error" and "denied" in page["stderr"]
    assert (part["output"].strip(), [each["port"] for each in part["network_denied"]]) == ("text", [web.other.port])


@pytest.mark.parametrize("arguments, mention", [
    ({"url": "file:///etc/passwd"}, "http"), ({"actions": [{"click": "#absent"}]}, "#absent"),
    ({"actions": [{"click": "button", "type": "#query"}]}, "just one"),
    ({"url": "data:text/html,<button>a</button><p id=banner style=position:fixed;inset:0;margin:0>",
      "actions": [{"click": "button"}]}, "banner")])
def test_failure_says_why(web, arguments, mention):
    result = web.browse(**arguments)
    assert result["status"] == "error" and mention in result["stderr"]


def test_browser_without_a_network_says_how_to_get_one(start_daemon):
    need_program("chromium")
    result = call_tool(start_daemon(templates=("browser",)), "browse", {"url": "http://127.0.0.1:8099/"}).result()
    assert result["status"] == "error" and "templates.browser.network" in result["notice"]
