"""Commands in a long-lived sandbox."""

import time

from harness import MIB, b64, table, unique_sleep, wait_for, wait_until_gone


def test_command_gives_its_output_and_code(sandbox):
    result = sandbox.run("cat; echo $X $PWD >&2; exit 7", stdin="é", env={"X": "1"}, cwd="/tmp")
    assert result.items() >= {"status": "error", "exit_code": 7, "stdout": "é", "stderr": "1 /tmp\n"}.items()
    assert sandbox.run("cat", stdin_base64=b64(b"\xff"), output_encoding="base64")["stdout"] == b64(b"\xff")
    assert sandbox.call("POST", "/commands", {"argv": ["echo", "$HOME;"]})["stdout"] == "$HOME;\n"
    assert sandbox.call("POST", "/commands", {"argv": ["absent"]})["exit_code"] == 127


@table("fields, mention", {
    "nothing to run": ({}, "argv"),
    "a missing folder": ({"command": "true", "cwd": "absent"}, "/home/user/absent"),
    "NUL": ({"command": "a\0b"}, "NUL"),
    "a whole program": ({"command": "#" * 520_000}, "500 KiB"),
    "too long a time": ({"command": "true", "timeout_s": 1e6}, "timeout_s"),
    "a slip": ({"command": "true", "terminal": {"cols": 1}}, "terminal.cols"),
})
def test_bad_command_is_refused(sandbox, fields, mention):
    sandbox.request("POST", "/commands", fields).assert_refusal(400, "invalid_field", mention)
    assert sandbox.output("echo fine") == "fine\n"


def test_background_command_takes_input_and_keeps_its_output(sandbox):
    command = sandbox.start("echo early; cat", keep_stdin_open=True)
    assert [each["status"] for each in sandbox.call("GET", "/commands")["commands"]] == ["running"]
    sandbox.call("POST", command + "/input", {"data": "late", "close": True})
    assert sandbox.call("GET", command + "/output")["stdout"] == "early\nlate"
    assert sandbox.call("GET", command)["exit_code"] == 0
    sandbox.request("POST", command + "/signal", {"signal": "TERM"}).assert_refusal(404, "not_found", "has ended")


def test_input_that_is_never_read_is_bounded(sandbox):
    unread = {"command": "sleep 100", "background": True, "stdin": "x" * 7 * MIB}
    assert [sandbox.request("POST", "/commands", unread).status for _ in range(3)] == [201, 201, 429]


def test_signal_and_timeout_reach_the_whole_group(sandbox):
    marker = unique_sleep()
    command = sandbox.start(f"sleep {marker} | cat")
    process = wait_for(lambda: sandbox.daemon.find_sleep(marker), "the command")
    sandbox.call("POST", command + "/signal", {"signal": "SIGTERM"})
    assert sandbox.call("GET", command + "/output")["exit_code"] == 143
    wait_until_gone([process])
    result = sandbox.run("echo begun; sleep 100", timeout_s=1)
    assert (result["status"], result["stdout"]) == ("timeout", "begun\n")


def test_foreground_command_ends_with_its_request(sandbox):
    marker = unique_sleep()
    with sandbox.stream("/commands", {"command": f"sleep {marker}"}):
        process = wait_for(lambda: sandbox.daemon.find_sleep(marker), "the command")
    wait_until_gone([process])


def test_server_that_a_command_leaves_can_go_on_printing(sandbox):
    sandbox.output("(sleep 0.2; seq 100000 && touch survived) &")
    wait_for(lambda: sandbox.request("GET", "/files/stat", path="survived").status == 200, "the server")


def test_output_is_capped_unless_it_is_streamed(small):
    result = small.run("seq 100000")
    assert result["truncated"] and len(result["stdout"]) <= 1000 and result["stdout"].endswith("100000\n")
    with small.stream("/commands", {"command": "yes é | head -n 200000"}) as pending:
        assert "".join(data["data"] for name, data in pending.events() if name == "stdout") == "é\n" * 200_000


def test_terminal_has_a_size_and_is_counted(small):
    command = small.start("read; stty size; test -t 0 && echo yes > /dev/tty", terminal={"columns": 100, "rows": 30})
    small.request("POST", "/commands", {"command": "true", "terminal": {}}).assert_refusal(429, "limit_reached")
    small.call("POST", command + "/resize", {"columns": 50, "rows": 10})
    small.call("POST", command + "/input", {"data": "\r"})
    assert small.call("GET", command + "/output")["stdout"] == "\r\n10 50\r\nyes\r\n"


def wait_for_standstill(sandbox):
    """Returns the number in the file `progress`, once it has stayed the same for two seconds."""
    before = None
    while (now := int(sandbox.output("cat progress || echo 0") or 0)) != before:
        before = now
        time.sleep(2)
    return now


def test_slow_reader_holds_back_only_its_own_command(sandbox):
    with sandbox.stream("/commands", {"command": "for i in $(seq 400); do head -c 1M /dev/zero | tr '\\0' x; "
                                                 "echo $i > progress; done"}) as pending:
        events = pending.events()
        next(events)
        assert wait_for_standstill(sandbox) < 40
        assert sum(len(data["data"]) for _, (_, data) in zip(range(2000), events)) > MIB


def test_files_and_kill_answer_while_a_command_takes_all_cpu_or_memory(small):
    assert small.output("nproc") and small.made["memory_mib"] == 128
    spinning = small.start("for i in $(seq 20); do while :; do :; done & done; wait")
    hog = small.start("python3 -c 'held = b\"x\" * 2**28'")
    for turn in range(5):
        small.write("note", b"%d" % turn)
        assert small.read("note") == b"%d" % turn
    small.call("POST", spinning + "/signal", {"signal": "KILL"})
    assert small.call("GET", hog + "/output")["status"] == "out_of_memory"
    assert small.call("GET", spinning + "/output")["exit_code"] == 137
    assert small.value("1 + 1") == "2"


def test_sandbox_outlives_a_command_that_kills_all_it_can(sandbox):
    sandbox.run("kill -9 -1")
    assert sandbox.value("1 + 1") == "2"
