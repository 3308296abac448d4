"""Contexts for R and Java. Java is slow to start, so each test does much with one interpreter."""

import base64

from harness import need_program, table, with_criu
from leases import Sandbox
from test_interrupts import interrupt_when_ready

PROGRAMS = {"r": "Rscript", "java": "jshell"}


def outcome(sandbox, language, code, **fields):
    reply = sandbox.cell(code, language, **fields)
    assert not reply["context_lost"], reply
    values = [each["formats"]["text"] for each in reply["results"]]
    return reply["stdout"], reply["stderr"], values, reply["error"] and reply["error"]["name"]


def test_r_cells(sandbox):
    need_program("Rscript")
    assert sandbox.output("Rscript -e 'cat(median(1:3))'") == "2"
    for code, expected in [
        ("kept <- 6; cat('é😀'); message('to err')", ("é😀", "to err\n", [], None)),
        ("1\r\nkept * 7", ("[1] 1\n", "", ["[1] 42"], None)),
        ("", ("", "", [], None)),
        ("system('echo child; cat')", ("child\n", "", [], None)),
        ("warning('careful'); noquote('\"é😀')", ("", "Warning: careful\n", ['[1] "é😀'], None)),
        ("print.own <- function(x) cat('mine'); structure(1, class = 'own')", ("", "", ["mine"], None)),
        ("cat('before'); stop('no'); cat('after')", ("before", "", [], "simpleError")),
        ("cat('never'); 1 +* 2", ("", "", [], "simpleError")),
        ("stop(simpleWarning('no'))", ("", "Error: no\n", [], "Abort")),
        ("paste0 <- cat <- NULL; closeAllConnections(); sink(tempfile())", ("", "", [], None)),
        ("rm(paste0, cat); kept", ("", "", ["[1] 6"], None)),
    ]:
        assert outcome(sandbox, "r", code) == expected, code
    error = sandbox.cell("f <- function() stop('no'); f()", "r")["error"]
    assert (error["value"], error["traceback"]) == ("no", "Error in f(): no")
    assert sandbox.value("Sys.getenv('A')", "r", env={"A": "é b", "EMPTY": ""}) == '[1] "é b"'
    assert sandbox.value("Sys.getenv('A', 'unset')", "r") == '[1] "unset"'
    long = sandbox.cell("strrep('x', 1100000)", "r")
    assert long["truncated"] and "characters cut" in long["results"][0]["formats"]["text"]
    plots = sandbox.cell("plot(1:3); hist(1:9)", "r")["results"]
    pictures = [base64.b64decode(each["formats"]["png"], validate=True) for each in plots]
    assert [(each[:4], each[-8:]) for each in pictures] == [(b"\x89PNG", b"IEND\xaeB`\x82")] * 2

    for endless in ("repeat {}", "Sys.sleep(100)"):
        interrupt_when_ready(sandbox, "r", f"invisible(file.create('ready')); {endless}; kept <- 0")
        assert sandbox.value("unlink('ready'); kept", "r") == "[1] 6"
    assert sandbox.cell("quit()", "r")["context_lost"] and sandbox.value("exists('kept')", "r") == "[1] FALSE"


def test_java_cells(sandbox):
    need_program("jshell")
    for code, expected in [
        ('int kept = 6; System.out.print("é😀"); System.err.println("to err");', ("é😀", "to err\n", [], None)),
        ("int times(int n) { return kept * n; }\ntimes(7) // The answer.", ("", "", ["42"], None)),
        ("", ("", "", [], None)),
        ('class Box { List<String> all = List.of("é😀"); }\nnew Box().all', ("", "", ["[é😀]"], None)),
        ('System.out.print("before"); int no = 1 / 0; kept = 0;', ("before", "", [], "java.lang.ArithmeticException")),
        ("class Own extends Exception {}\nthrow new Own();", ("", "", [], "Own")),
        ('int wrong = "text";', ("", "", [], "CompilationError")),
        ("if (true) {", ("", "", [], "CompilationError")),
        ("void early() { later(); }\nearly()", ("", "", [], "CompilationError")),
        ("System.out.close(); System.out.print(System.in.read()); kept", ("-1", "", ["6"], None)),
    ]:
        assert outcome(sandbox, "java", code) == expected, code
    assert sandbox.value('System.getenv("A") + System.getProperty("A")', "java", env={"A": "b"}) == '"bb"'
    assert sandbox.value('System.getenv("A")', "java") == "null"

    for endless in ("while (kept > 0) {}", "Thread.sleep(100_000);"):
        interrupt_when_ready(sandbox, "java", f'{{ new File("ready").createNewFile(); {endless} }} kept = 0;')
        assert sandbox.value('new File("ready").delete(); kept', "java") == "6"
    assert sandbox.cell("System.exit(3)", "java")["context_lost"]


@table("language, setup, draw", {
    "R": ("r", "kept <- 42; set.seed(1); kept", "runif(1)"),
    "Java": ("java", "int kept = 42; Math.random(); kept", "Math.random()"),
})
def test_forks_keep_the_state_and_draw_their_own_numbers(start_daemon, language, setup, draw):
    need_program(PROGRAMS[language])
    source = Sandbox(start_daemon(templates=("workspace",), env=with_criu()))
    kept = source.value(setup, language)
    (fork,) = source.fork(memory=True)
    assert fork.value("kept", language) == kept
    assert fork.value(draw, language) != source.value(draw, language)


def test_language_that_the_sandbox_lacks_is_refused(workspaces):
    sandbox = Sandbox(workspaces, env={"PATH": "/home/user/bin"})
    sandbox.call("POST", "/commands", {"argv": ["/bin/sh", "-c", "/bin/mkdir bin; /bin/ln -s /bin/sh bin"]})
    for language, program in PROGRAMS.items():
        sandbox.request("POST", f"/contexts/{language}/execute", {"code": "1"}).assert_refusal(
            400, "unsupported", program)
