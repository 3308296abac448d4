# The module that python_module.cpp builds.
from typing import Any, Callable, NoReturn

def fork_into_sandboxes() -> None: ...
def take_control_socket() -> int: ...
def execute(compile: object, source: bytes, path: str, globals: dict[str, Any], /) -> BaseException | None: ...
def run_main(
    receive: Callable[[], tuple[object, bytes, str, dict[str, Any]]],
    conclude: Callable[[BaseException | None], int],
    run_exit_handlers: Callable[[], None],
    finish: Callable[[], bool],
    /,
    *ignored: object,
) -> NoReturn: ...
