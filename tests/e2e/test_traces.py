"""The flags and the standard input through which `sandfleet plan` takes a trace."""

import json

import pytest

from harness import cli, environment, table

CLEAN = "arrival_s,duration_s\n0,1.5\n3600,2.25\n86400,30\n"


@pytest.fixture
def plan(tmp_path):
    def run(text, *flags, trace="trace.csv"):
        (tmp_path / "trace.csv").write_bytes(text.encode())
        env = environment(SANDFLEET_DATA_DIR=str(tmp_path / "data"))
        return cli("plan", "--trace", trace, "--json", *flags, env=env, stdin=text.encode(), cwd=tmp_path)

    return run


def answer(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@table("text, flags", {
    "a spreadsheet's form": ("\ufeffRuns;\r\n;\r\nARRIVAL_S;Duration (s)\r\n86400;30\r\n0;1,5\r\n3600;2,25\r\n", ""),
    "columns and units": (
        "at,took\n0,1500\n60,2250\n1440,30000\n",
        "--time-column at --time-unit min --duration-column took --duration-unit ms"),
    "date order": ("ts,duration_s\n1/2/26 0:00,1.5\n1/2/26 1:00,2.25\n2/2/26 0:00,30\n", "--date-order dmy"),
    "decimal mark": ("arrival_s\tduration_ms\n0\t1.500\n3.600\t2.250\n86.400\t30.000\n", "--decimal-mark comma"),
    "time zone": (
        "ts,duration_s\n2026-03-29 00:00,1.5\n2026-03-29 01:00,2.25\n2026-03-30 01:00,30\n",
        "--timezone Europe/Berlin"),
})
def test_flags_give_the_clean_traces_answer(plan, text, flags):
    assert answer(plan(text, *flags.split())) == answer(plan(CLEAN))


def test_a_pipe_is_read_like_a_file(plan):
    # Only the last row shows the order of day and month, so the pipe is read twice. The notes make the text longer
    # than a pipe's buffer and than several of the reader's blocks.
    text = "ts,duration_s,note\n" + f"12/03/2026 10:00,0.5,{'x' * 400}\n" * 500 + "13/03/2026 10:00,1,x\n"
    assert answer(plan(text, trace="-")) == answer(plan(text))


@table("text, flags, trace, message", {
    "a bad row": (CLEAN + "5,-1\n", "", "trace.csv", 'trace.csv, line 5: "-1" in column "duration_s" is negative'),
    "a bad row in a pipe": (CLEAN + "nan,1\n", "", "-", 'standard input, line 5: "nan" in column "arrival_s"'),
    "an empty pipe": ("", "", "-", "standard input: it is empty"),
    "no file": (CLEAN, "", "absent.csv", "absent.csv"),
    "a unit": (CLEAN, "--time-unit weeks", "-", "--time-unit must be"),
    "a date order": (CLEAN, "--date-order ymd", "-", "--date-order must be"),
    "a decimal mark": (CLEAN, "--decimal-mark dash", "-", "--decimal-mark must be"),
})
def test_a_refusal_names_its_cause(plan, text, flags, trace, message):
    done = plan(text, *flags.split(), trace=trace)
    assert (done.returncode, done.stdout) == (1, b"")
    assert message in done.stderr.decode()
