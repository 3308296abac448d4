"""Waits in a warm sandbox, then runs main.py as `python3 -u main.py` would.

    runner.py zygote [MODULE...]    in a base: imports the modules, then forks into each new sandbox
    runner.py fresh [MODULE...]     in a sandbox
"""
from __future__ import annotations

import _functools  # type: ignore[import]
import _thread
import atexit
import builtins
import gc
import io
import os
import sys
import time

import _sandfleet

WORK_FOLDER = os.getcwd()
OWN_FOLDER = sys.path[0]
MAIN_FILE = "main.py"
MAIN_PATH = f"{WORK_FOLDER}/{MAIN_FILE}"
EXIT_MODULE_MISSING = 78
MOST_BLOCKS_TO_LIST = 50_000  # A list of more objects might not fit in the memory that the program left.
REHEARSALS = 20  # Enough for Python to have finished rewriting the bytecode that it runs often.
PLAIN_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedReader, io.BufferedRandom, io.FileIO, io.StringIO,
               io.BytesIO)
GENERATOR = type(_ for _ in ())
MODULE = type(sys)

# Keeps this module alive once the program has taken its name.
runner = sys.modules[__name__]
preloaded: dict[str, list[str]] = {}
control = -1
cells = None  # What would run a context's cells, if the template preloads that.


class Marker:
    """The first object made after the heap is frozen. If the collector no longer lists the marker, the program has
    called gc.freeze() itself, and its objects cannot be inspected."""

    def __init__(self) -> None:
        self.blocks = sys.getallocatedblocks()
        self.collections = gc.get_stats()

    def has_few_after_it(self) -> bool:
        """Counting blocks reads every page of the heap, so prefer the collector's count if it was not reset."""
        if gc.get_stats() == self.collections:
            return gc.get_count()[0] <= MOST_BLOCKS_TO_LIST
        return sys.getallocatedblocks() <= self.blocks + MOST_BLOCKS_TO_LIST


marker = Marker()


def preload(names: list[str]) -> None:
    global cells
    before = set(sys.modules)
    sys.path.append(OWN_FOLDER)  # For sandfleet_kernel.
    for name in names:
        try:
            __import__(name)
        except ModuleNotFoundError as error:
            print(f"{error} for {sys.executable}", file=sys.stderr)
            sys.exit(EXIT_MODULE_MISSING)
    if "sandfleet_kernel" in names:
        cells = sys.modules["sandfleet_kernel"].prepare()  # Last, or other modules would load as in a notebook.
    sys.path.remove(OWN_FOLDER)
    for name in sys.modules.keys() - before:
        package = name.partition(".")[0]
        if package not in sys.builtin_module_names:
            preloaded.setdefault(package, []).append(name)


def refuse_shared_state() -> None:
    """A fork would lose any other thread, and a shared mapping would let sandboxes talk to each other."""
    with open("/proc/self/maps") as maps:
        shares_memory = any(line.split()[1][1::2] == "ws" for line in maps)
    if shares_memory or _thread._count():
        sys.exit("a preloaded module started a thread or mapped shared memory: set zygote = false for this template")


def pose_as_main() -> None:
    sys.argv[:] = [MAIN_FILE]
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[1:] = [MAIN_FILE]
    del sys.path[0]
    del sys.modules["_sandfleet"]
    sys.excepthook = original_excepthook
    for name in ("last_exc", "last_type", "last_value", "last_traceback"):
        vars(sys).pop(name, None)


def new_main_module() -> dict[str, object]:
    module = sys.modules["__main__"] = MODULE("__main__")
    loader: object = __loader__  # type: ignore[name-defined]  # noqa: F821
    vars(module).update(__loader__=type(loader)("__main__", MAIN_PATH), __annotations__={},  # type: ignore[call-arg]
                        __builtins__=builtins, __file__=MAIN_PATH, __cached__=None)
    return vars(module)


def reseed() -> None:
    """Gives this fork its own numpy seed. `random` reseeds itself after a fork, but numpy does not."""
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random:
        numpy_random.seed(memoryview(os.urandom(32)).cast("I").tolist())


def read_variables() -> None:
    request = b""
    while request != b"\0" and not request.endswith(b"\0\0"):
        request += os.read(control, 400) or os._exit(1)
    if request == b"\0":
        return
    for entry in request[:-2].split(b"\0"):
        name, _, value = entry.partition(b"=")
        os.environb[name] = value
    time.tzset()
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
    if "SANDFLEET_KERNEL" in os.environ:
        become_kernel()


def become_kernel() -> None:
    """In a long-lived sandbox, the waiting interpreter serves as the first Python context."""
    sys.path[0] = OWN_FOLDER
    kernel = __import__("sandfleet_kernel")
    kernel.prepare()
    unload_shadowed_modules(os.listdir(WORK_FOLDER))
    kernel.main()


def unload_shadowed_modules(entries: list[str]) -> None:
    """Lets a file beside main.py shadow a preloaded module of the same name, as it would without preloading."""
    for entry in entries:
        name = entry.removesuffix(".py")
        if name in preloaded and (name != entry or os.path.exists(f"{WORK_FOLDER}/{entry}/__init__.py")):
            for module in preloaded[name]:
                sys.modules.pop(module, None)


def read_source(path: str) -> bytes:
    with io.FileIO(path) as file:
        return file.readall()


def rehearse(namespace: dict[str, object]) -> None:
    """Goes through a run's steps, so that the pages which they write are copied before the run and not during it."""
    unload_shadowed_modules([*os.listdir(WORK_FOLDER), "rehearsal.py"])
    source = read_source("/dev/null") + b"print('' * len(str(1)), end='')\n"
    exit_code_of(_sandfleet.execute(compile, source, MAIN_PATH, namespace))
    flush_if_that_is_all()


def receive_program() -> tuple[object, bytes, str, dict[str, object]]:
    """Warms up, waits for the run, and returns the arguments of `_sandfleet.execute`. A zygote forks as late as it can,
    because a sandbox must copy each page that it writes."""
    global control, marker
    mode, *modules = sys.argv[1:]
    pose_as_main()
    preload(modules)
    sys.path.insert(0, WORK_FOLDER)
    namespace = new_main_module()
    compile("", "", "exec")  # The first call creates the AST's classes, which must be frozen too.
    gc.collect()
    gc.freeze()
    _sandfleet.fill_holes()
    marker = Marker()
    for _ in range(REHEARSALS):
        rehearse(namespace)
    if mode == "zygote":
        refuse_shared_state()
        _sandfleet.fork_into_sandboxes()
        reseed()
        if cells:
            cells.rehearse()
        rehearse(namespace)
    control = _sandfleet.take_control_socket()
    read_variables()
    if cells:
        cells.withdraw()
    unload_shadowed_modules(os.listdir(WORK_FOLDER))
    return compile, read_source(MAIN_PATH), MAIN_PATH, namespace


def exit_code_of(error: BaseException | None) -> int:
    if not isinstance(error, SystemExit):
        return 0 if error is None else 130 if type(error) is KeyboardInterrupt else 1
    if error.code is None:
        return 0
    if isinstance(error.code, int):
        return error.code & 0xFF if abs(error.code) <= sys.maxsize else 0xFF
    try:
        print(error.code, file=sys.stderr or io.TextIOWrapper(io.FileIO(2, "w", closefd=False)))
    except Exception:  # Python ignores this failure too.
        pass
    return 1


def flush_if_that_is_all() -> bool:
    """Flushes open files and returns True, if finalizing the interpreter would do nothing else for the program."""
    if _thread._count() or not marker.has_few_after_it():
        return False
    young = gc.get_objects()  # The zygote's objects are frozen, and so not listed.
    kinds = set(map(type, young))
    if Marker not in kinds:
        return False
    finalized = {kind for kind in kinds if hasattr(kind, "__del__")}
    files = [sys.stdout, sys.stderr]
    for item in young if finalized else ():
        kind = type(item)
        if kind in PLAIN_FILES:
            files.append(item)
        elif kind in finalized and (kind is not GENERATOR or item.gi_frame):
            return False
    for file in files:
        if not file.closed:
            file.flush()
    return True


def join_threads() -> None:
    threading = sys.modules.get("threading")
    if threading:
        threading._shutdown()


def conclude(error: BaseException | None) -> int:
    """Waits for the program's threads, and returns its exit code."""
    code = exit_code_of(error)
    try:
        join_threads()
    except BaseException:  # `finish` joins the threads again, and handles the failure.
        pass
    return code


def finish() -> bool:
    """Returns False if the interpreter must be finalized, which takes several times as long as a short run."""
    try:
        join_threads()
        if flush_if_that_is_all():
            return True
    except BaseException:  # Finalizing hits the same failure, and reports it as Python does.
        pass
    gc.unfreeze()
    return False


# The run happens inside the exception hook, which Python calls with no frame on the stack. So the program sees no frame
# of the runner beneath its own.
original_excepthook = sys.excepthook
sys.excepthook = _functools.partial(_sandfleet.run_main, receive_program, conclude, atexit._run_exitfuncs, finish)
raise RuntimeError("the runner failed")
