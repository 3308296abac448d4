"""An interrupt reaches the cell that it was meant for, and nothing else."""

import pytest

from harness import source, table


def begin(sandbox, language, code):
    return sandbox.stream(f"/contexts/{language}/execute", {"code": source(code)})


def await_file(sandbox, name):
    sandbox.output(f"until [ -e {name} ]; do sleep 0.01; done")


def interrupt_when_ready(sandbox, language, code):
    """Interrupts a cell once it has made the file `ready`, and gives its events."""
    with begin(sandbox, language, code) as pending:
        assert pending.response.status == 200
        await_file(sandbox, "ready")
        sandbox.call("POST", f"/contexts/{language}/interrupt")
        events = list(pending.events())
    assert events[-1][1].items() >= {"status": "cancelled", "context_lost": False}.items()
    return events


def test_interrupt_as_an_abandoned_cell_reaches_its_await_does_not_end_the_next_cell(sandbox):
    """Node changes its handlers for SIGINT around code that a signal may stop. The cell draws that moment out."""
    sandbox.cell("kept = 1", "javascript")
    with begin(sandbox, "javascript", """
        const announce = () => require('fs').writeFileSync('ready', '');
        process.prependListener('newListener', (event) => {
          if (event !== 'SIGINT') return;
          announce();
          for (;;);
        });
        setTimeout(announce);
        await new Promise(() => {});
    """) as abandoned:
        assert abandoned.response.status == 200
        await_file(sandbox, "ready")
    assert sandbox.value("kept", "javascript") == "1"


def test_interrupt_that_comes_too_late_does_not_end_the_next_cell(sandbox):
    """The event loop is kept busy until both the interrupt and the next cell are waiting for it."""
    with begin(sandbox, "javascript", """
        const fs = require('fs');
        const spinUntil = (name) => { while (!fs.existsSync(name)); };
        await new Promise((resolve) => setTimeout(() => {
          fs.writeFileSync('ready', '');
          spinUntil('interrupted');
          setTimeout(spinUntil, 0, 'sent');
          for (const start = Date.now(); Date.now() < start + 5;);
          resolve();
        }));
    """) as first:
        assert first.response.status == 200
        await_file(sandbox, "ready")
        sandbox.call("POST", "/contexts/javascript/interrupt")
        sandbox.write("interrupted", b"")
        list(first.events())
    with begin(sandbox, "javascript", "await new Promise((resolve) => setTimeout(resolve, 100))") as second:
        assert second.response.status == 200
        sandbox.write("sent", b"")
        assert list(second.events())[-1][1].items() >= {"status": "ok", "context_lost": False}.items()


@table("language, code", {
    "Python, brief": ("python", "pass"),
    "Python awaiting": ("python", "import asyncio\nawait asyncio.sleep(100)"),
    "JavaScript, brief": ("javascript", "0"),
    "JavaScript awaiting": ("javascript", "await new Promise(() => {})"),
    "JavaScript printing": ("javascript", "for (;;) console.log('x')"),
    "bash, brief": ("bash", ":"),
    "bash spinning": ("bash", "while :; do :; done"),
})
def test_cells_that_are_abandoned_as_they_begin_harm_no_other(sandbox, language, code):
    sandbox.cell("kept=1", language)
    for _ in range(30):
        with begin(sandbox, language, code) as abandoned:
            assert abandoned.response.status == 200
        if language == "bash":
            assert sandbox.cell("echo $kept", language).items() >= {"status": "ok", "stdout": "1\n"}.items()
        else:
            assert sandbox.value("kept", language) == "1"


@table("language, start, wait", {
    "Python": ("python", "import subprocess; subprocess.Popen(['sh', 'server.sh']);",
               "import os; os.system('touch ready; sleep 100'); import time; time.sleep(100)"),
    "JavaScript": ("javascript", "require('child_process').spawn('sh', ['server.sh']); 0",
                   "require('child_process').execSync('touch ready; exec sleep 100')"),
})
def test_interrupt_ends_the_cells_processes_and_spares_those_of_earlier_cells(sandbox, language, start, wait):
    # Its worker starts during the later cell.
    sandbox.write("server.sh", b"""until [ -e go ]; do sleep 0.01; done
        sh -c 'touch working; until [ -e asked ]; do sleep 0.01; done' && touch answered""")
    sandbox.cell(start, language)
    wait = wait.replace("touch ready", "touch go; until [ -e working ]; do sleep 0.01; done; touch ready")
    interrupt_when_ready(sandbox, language, wait)
    sandbox.output("touch asked; until [ -e answered ]; do sleep 0.01; done", timeout_s=10)


def test_cell_that_awaits_cleans_up_in_its_own_turn_and_spares_other_tasks(sandbox):
    sandbox.cell("""
        import asyncio, time
        async def busy():
            while True:
                time.sleep(0.01)
                await asyncio.sleep(0)
        async def start():
            return asyncio.create_task(busy())
        background = await start()
    """)
    events = interrupt_when_ready(sandbox, "python", """
        try:
            asyncio.get_running_loop().call_soon(open, 'ready', 'w')
            await asyncio.sleep(100)
        finally:
            print('cleaned up')
    """)
    assert ("stdout", {"data": "cleaned up\n"}) in events
    after = sandbox.cell("await asyncio.sleep(0.02)\nbackground.done()")
    assert (after["stdout"], after["stderr"], after["results"][0]["formats"]["text"]) == ("", "", "False")


@table("language, code, wait", {
    "Python": ("python", "import os, signal; signal.signal(signal.SIGINT, lambda *_: os._exit(0));",
               "open('ready', 'w'); import time; time.sleep(100)"),
    "JavaScript": ("javascript", "process.on('SIGINT', () => process.exit(0)); 0",
                   "setTimeout(() => require('fs').writeFileSync('ready', '')); await new Promise(() => {})"),
})
def test_handler_of_an_earlier_cell_does_not_get_the_interrupt(sandbox, language, code, wait):
    sandbox.cell(code, language)
    interrupt_when_ready(sandbox, language, wait)


@pytest.mark.parametrize("code", ["await 0; spin()", "await new Promise(() => setTimeout(spin))"])
def test_loop_that_spins_after_an_await_is_interrupted(sandbox, code):
    sandbox.cell("function spin() { require('fs').writeFileSync('ready', ''); for (;;); }", "javascript")
    interrupt_when_ready(sandbox, "javascript", code)
    assert sandbox.value("await new Promise((resolve) => setTimeout(resolve, 1, spin.name))", "javascript") == "spin"
