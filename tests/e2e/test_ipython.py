"""Python cells are IPython's, or plain Python where there is no IPython."""

import base64

import pytest

from harness import source, table
from leases import Sandbox


def formats_of(reply):
    assert reply["status"] == "ok", reply
    return [each["formats"] for each in reply["results"]]


@pytest.fixture
def plain(workspaces):
    """A sandbox whose Python finds no IPython."""
    sandbox = Sandbox(workspaces, env={"PYTHONPATH": "/home/user/hiding"})
    sandbox.write("hiding/IPython.py", b"raise ModuleNotFoundError(\"No module named 'IPython'\")")
    return sandbox


@pytest.fixture(params=["sandbox", "plain"])
def either(request):
    return request.getfixturevalue(request.param)


def test_notebook_syntax_works_as_in_jupyter(sandbox):
    sandbox.write("script.py", b"ran = 'yes'")
    for code, printed in {
        "n = 3\n!echo {n} $n": "3 3\n",
        "def f(local):\n    !echo {local}\nf(4)": "4\n",
        "!echo $HOME {1..2}": "/home/user 1 2\n",
        "!exit 5\nprint(_exit_code)": "5\n",
        "lines = !echo a; [[ $n ]] && echo b >&2\nprint(lines, lines.s)": "['a', 'b'] a b\n",
        "    if n:\n        print('indented')": "indented\n",
        ">>> print(n)": "3\n",
        "%env MINE=1\n!printenv MINE": "env: MINE=1\n1\n",
        "%%bash\necho $((6 * 7))": "42\n",
        "%%capture kept\nprint('hidden')": "",
        "print(kept.stdout, In[1][:5])": "hidden\n n = 3\n",
        "%run script.py\nprint(ran)": "yes\n",
        "%store n\ndel n\n%store -r\nprint(n)": "Stored 'n' (int)\n3\n",
        "%load_ext autoreload\n%autoreload 2\n%config InlineBackend.figure_format = 'retina'": "",
    }.items():
        reply = sandbox.call("POST", "/contexts/python/execute", {"code": code})
        assert (reply["status"], reply["stdout"], reply["stderr"]) == ("ok", printed, ""), (code, reply)
    timed = sandbox.cell("%time n + 1")
    assert "Wall time" in timed["stdout"] and formats_of(timed) == [{"text": "4"}]
    assert sandbox.value(f"_ + Out[{timed['count']}]") == "8"
    (help_page,) = formats_of(sandbox.cell("len?"))
    assert "Return the number of items" in help_page["text"] and "\x1b" not in help_page["text"]


def test_errors_inside_magics_are_the_cells_errors(sandbox):
    sandbox.write("script.py", b"1 / 0")
    for code, name in {"%absent": "UsageError", "%time 1 / 0": "ZeroDivisionError",
                       "%%bash\nfalse": "CalledProcessError", "%run script.py": "ZeroDivisionError",
                       "if 1:\n    a\n  b": "IndentationError",
                       "class A:\n    def __repr__(self): return {}[0]\nA()": "KeyError"}.items():
        error = sandbox.cell(code)["error"]
        assert error["name"] == name and "IPython/" not in error["traceback"], (code, error)
    assert sandbox.cell("exit()")["stderr"] == ""


def test_ipython_leaves_no_file_and_starts_without_its_terminal(sandbox):
    before = sandbox.output("ls -A ~ /tmp")
    for context in ("python", sandbox.call("POST", "/contexts", {})["id"]):
        code = "%cd -q /tmp\nimport sys; sorted({'IPython', 'jedi', 'prompt_toolkit'} & set(sys.modules))"
        assert sandbox.value(code, context) == "['IPython']"
    assert sandbox.output("ls -A ~ /tmp") == before


def test_display_objects_become_results(sandbox):
    html, markdown, data, image, raw, main = formats_of(sandbox.cell("""
        from IPython.display import HTML, JSON, Image, Latex, Markdown, clear_output, display
        display(HTML('<b>a</b>'), Markdown('# b'), JSON({'z': 2**64, 'a': 1}), Image(b'\\x89PNG\\r\\n\\x1a\\n'))
        clear_output()
        display({'text/html': '<i>'}, raw=True)
        Latex('$x$')
    """))
    assert (html["html"], markdown["markdown"], data["json"]) == ("<b>a</b>", "# b", {"z": 2**64, "a": 1})
    assert base64.b64decode(image["png"], validate=True) == b"\x89PNG\r\n\x1a\n"
    assert (raw, main["latex"]) == ({"text": "<text/html>", "html": "<i>"}, "$x$")


def test_rich_form_that_fails_is_left_out_and_long_text_is_whole(either):
    assert formats_of(either.cell("""
        class A:
            def __repr__(self): return 'a'
            def _repr_markdown_(self): return '*a*'
            def _repr_html_(self): raise ValueError
        display(A())
        tuple(range(2000))
    """)) == [{"text": "a", "markdown": "*a*"}, {"text": str(tuple(range(2000)))}]


def test_show_of_pillow_and_plotly_gives_a_result(sandbox):
    (image,) = formats_of(sandbox.cell("from PIL import Image\nImage.new('RGB', (2, 2)).show()"))
    assert base64.b64decode(image["png"]).startswith(b"\x89PNG")
    sandbox.cell("import plotly.graph_objects as go\nfigure = go.Figure(go.Bar(y=[3, 1]), {'template': 'none'})")
    for code in ("figure.show()", "figure"):
        (plot,) = formats_of(sandbox.cell(code))
        assert plot["json"]["data"][0]["y"] == [3, 1] and "Plotly.newPlot" in plot["html"]


def test_tasks_go_on_between_cells_in_one_loop(either):
    either.cell("import asyncio, os")
    either.cell("""
        async def answer(name):
            while not os.path.exists(f'ask-{name}'):
                await asyncio.sleep(0.01)
            print('between cells', end='')
            open(f'answer-{name}', 'w').close()
            return asyncio.get_running_loop()
        async def leave():
            raise SystemExit
        first = asyncio.create_task(answer(1))
        leaving = asyncio.ensure_future(leave())
    """)
    assert either.value("asyncio.run(asyncio.sleep(0, 'own loop'))") == "'own loop'"
    either.cell("await asyncio.sleep(0)\nsecond = asyncio.create_task(answer(2))")
    either.output("touch ask-1 ask-2; until [ -e answer-1 -a -e answer-2 ]; do sleep 0.01; done")
    reply = either.cell("await first is await second is asyncio.get_running_loop()")
    assert (reply["stdout"], formats_of(reply)) == ("", [{"text": "True"}])
    assert either.cell("asyncio.get_event_loop().close()")["status"] == "ok"
    assert either.value("await asyncio.sleep(0, 1)") == "1"


def test_cell_that_is_cancelled_at_an_await_reports_an_interrupt(either):
    either.cell("import asyncio")
    reply = either.cell("await asyncio.sleep(100)", timeout_s=0.2)
    assert (reply["status"], reply["error"]["name"], reply["context_lost"]) == ("timeout", "KeyboardInterrupt", False)


def test_without_ipython_cells_are_plain_python_and_magics_are_explained(plain):
    assert formats_of(plain.cell("x = {'a': 1}\nx")) == [{"text": "{'a': 1}", "json": {"a": 1}}]
    assert formats_of(plain.cell("x;")) == []
    for code in ("%time 1", "if x:\n    !ls", "a = !ls", "%%bash\nls"):
        error = plain.cell(code)["error"]
        assert error["name"] == "UsageError" and "need IPython" in error["value"], code
    assert plain.cell("x = (")["error"]["name"] == "SyntaxError"
    traceback = plain.cell("x['b']")["error"]["traceback"]
    assert "x['b']" in traceback and "sandfleet" not in traceback


@table("code", {
    "its interpreter": """
        import builtins, linecache, os, sys, tempfile, warnings
        print(sys.excepthook is sys.__excepthook__, sys.displayhook is sys.__displayhook__, sys.path[1:])
        print(sorted(vars(builtins)), hasattr(sys, 'ps1'), 'IPython' in sys.modules, warnings.filters)
        print(linecache.checkcache.__module__, tempfile.gettempdir(), vars(sys.modules['__main__']) is globals())
    """,
    "its own IPython": "import IPython, IPython.display; print(IPython.get_ipython()); IPython.display.display(1)",
})
def test_run_in_a_workspace_sees_nothing_of_the_waiting_ipython(workspaces, sandbox, code):
    env = {"TMPDIR": "/dev/shm"}
    sandbox.write("main.py", source(code).encode())
    assert workspaces.output(source(code), "workspace", env=env) == sandbox.output("python3 main.py", env=env)
