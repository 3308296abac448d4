"""Programs whose outcome must not depend on whether they run in a sandbox. Each gets STDIN and FILES."""

STDIN = "first line\nsecond líne\nno newline"
FILES = {
    "helper.py": "kept = []\n\n\ndef fail():\n    raise KeyError('from helper')\n",
    "colorsys.py": "LOCAL = True\n",
    "package/__init__.py": "NAME = __name__\n",
    "helper.js": "exports.isMain = require.main === module;\nexports.fail = () => { throw new Error('helper'); };\n",
    "helper.sh": "helper() { echo \"${BASH_SOURCE[*]} ${FUNCNAME[*]}\"; }\n",
}

PYTHON = {
    "empty": "",
    "both streams": "import sys; print('out é😀'); print('err é😀', file=sys.stderr, end='')",
    "exit 0": "import sys; sys.exit(0)",
    "exit 3": "import sys; sys.exit(3)",
    "exit None": "raise SystemExit",
    "exit True": "exit(True)",
    "exit 256": "quit(256)",
    "exit -1": "raise SystemExit(-1)",
    "exit with a huge number": "raise SystemExit(2**70)",
    "exit with a message": "raise SystemExit('went wrong')",
    "exit with a tuple": "raise SystemExit((1, 2))",
    "exit 137 is not out of memory": "raise SystemExit(137)",
    "os._exit skips handlers": "import atexit, os; atexit.register(print, 'no'); print('yes'); os._exit(7)",
    "traceback": "def inner():\n    return 1 / 0\ndef outer():\n    inner()\nouter()",
    "traceback through a module": "import helper; helper.fail()",
    "chained exceptions": "try:\n    {}['a']\nexcept KeyError as error:\n    raise ValueError('b') from error",
    "exception group": "raise ExceptionGroup('both', [ValueError(1), TypeError(2)])",
    "misspelt name": "value = 1\nprint(valeu)",
    "missing module": "import no_such_module",
    "KeyboardInterrupt": "raise KeyboardInterrupt",
    "MemoryError is not out of memory": "raise MemoryError",
    "excepthook": "import sys; sys.excepthook = lambda *error: print('hook', error[0], error[2].tb_lineno); 1 / 0",
    "failing excepthook": "import sys; sys.excepthook = lambda *_: [][0]; 1 / 0",
    "syntax error": "print('never')\ndef f(:\n    pass",
    "indentation error": "if True:\npass",
    "unterminated string": "text = '''abc",
    "syntax warning": "print(1 is 1)",
    "deprecation warning": "import warnings; warnings.warn('old', DeprecationWarning)",
    "byte order mark and CRLF": "\ufeffprint('a')\r\nprint('''b\r\nc''')\r\n",
    "coding line": "# coding: latin-1\nprint(len('é'))",
    "stack depth": "import inspect, traceback; print(len(inspect.stack())); traceback.print_stack()",
    "recursion limit": """
        import sys
        def depth(n):
            try:
                return depth(n + 1)
            except RecursionError:
                return n
        print(sys.getrecursionlimit(), depth(0))
    """,
    "runaway recursion": "def f():\n    f()\nf()",
    "deep recursion in C": """
        import functools, sys
        sys.setrecursionlimit(50_000)
        @functools.cache
        def count(n):
            return n and count(n - 1) + 1
        print(count(5000))
    """,
    "argv and path": "import sys; print(sys.argv, sys.path, sys.executable)",
    "interpreter flags": "import sys; print(sys.flags, sys.warnoptions, __debug__)",
    "module attributes": """
        import sys
        print(__name__, __file__, __doc__, __spec__, __package__, __cached__, type(__loader__), __builtins__)
        print(sorted(globals()), sys.modules['__main__'].__dict__ is globals())
    """,
    "own source": "import inspect\ndef f(): pass\nprint(inspect.getsource(f), open(__file__).read())",
    "no inherited future flags": "def f(x: int): pass\nprint(f.__annotations__)",
    "garbage collector": "import gc; print(gc.isenabled(), gc.get_threshold())",
    "standard streams": """
        import sys
        for stream in sys.stdin, sys.stdout, sys.stderr:
            print(stream.name, stream.fileno(), stream.encoding, stream.errors, stream.isatty(), stream.seekable())
    """,
    "input": "print(input('prompt: ')); print(input()); print(input()); input()",
    "stdin as bytes": "import sys; print(sys.stdin.buffer.read())",
    "stdin as descriptor 0": "print(open(0).read())",
    "stdin read by a child": "import subprocess; subprocess.run(['cat'])",
    "streams opened by path": "open('/dev/stdout', 'w').write(open('/dev/stdin').read())",
    "environment": "import os; print(os.environ['GREETING']); os.system('echo $GREETING')",
    "children's output in order": "import os; print(1); os.system('echo 2; echo 3 >&2'); print(4)",
    "children inherit no descriptors": "import os; os.system('ls /proc/self/fd')",
    "child interpreter": "import subprocess, sys; subprocess.run([sys.executable, '-c', 'print(6 * 7)'])",
    "no unknown children": "import os; os.wait()",
    "output through libc": "import ctypes; ctypes.CDLL(None).printf(b'from C')",
    "replaced stdout": "import sys; sys.stdout = open(1, 'w', closefd=False); print('buffered')",
    "closed stdout": "import sys; print('a'); sys.stdout.close()",
    "stdout that fails to flush": "import sys; sys.stdout = open('/dev/full', 'w'); print('lost')",
    "closed descriptors": "import os; os.closerange(3, 1024); print('still here'); raise SystemExit(4)",
    "reused descriptors": "import os; os.closerange(3, 1024); [os.dup(1) for _ in range(8)]; print('only this')",
    "atexit order": "import atexit; atexit.register(print, 1); atexit.register(print, 2); raise SystemExit(5)",
    "atexit after an exception": "import atexit; atexit.register(print, 'bye'); 1 / 0",
    "an open file that the program froze": "import gc; f = open(1, 'w', closefd=False); f.write('hi'); gc.freeze()",
    "atexit that fails": "import atexit; atexit.register(int, 'x')",
    "weakref.finalize": "import weakref\nclass A: pass\na = A(); weakref.finalize(a, print, 'finalized')",
    "logging is flushed": """
        import logging.handlers
        logging.root.addHandler(logging.handlers.MemoryHandler(10, target=logging.StreamHandler()))
        logging.warning('kept until exit')
    """,
    "threads are joined before atexit": """
        import atexit, threading
        atexit.register(print, 'atexit')
        threading.Thread(target=lambda: (threading.main_thread().join(), print('thread'))).start()
    """,
    "daemon thread": "import threading, time; threading.Thread(target=time.sleep, args=[99], daemon=1).start()",
    "exception in a thread": "import threading; threading.Thread(target=lambda: 1 / 0).start()",
    "main thread": """
        import threading
        main = threading.current_thread()
        print(main.name, main is threading.main_thread(), main.native_id == threading.get_native_id())
    """,
    "executor left open": """
        import concurrent.futures, time
        concurrent.futures.ThreadPoolExecutor().submit(lambda: (time.sleep(0.05), print('late')))
    """,
    "asyncio": """
        import asyncio
        async def main():
            await (await asyncio.create_subprocess_exec('echo', 'child')).wait()
        asyncio.run(main())
    """,
    "__del__ of a global": "WORD = 'bye'\nclass A:\n    def __del__(self): print(WORD)\na = A()",
    "__del__ in a cycle": "class A:\n    def __del__(self): print('bye')\na = A(); a.me = a; del a",
    "__del__ after an exception": "class A:\n    def __del__(self): print('bye')\na = A(); 1 / 0",
    "__del__ kept by a module": "import helper\nclass A:\n    def __del__(self): print('bye')\nhelper.kept.append(A())",
    "suspended generator": "def g():\n    try: yield\n    finally: print('closed')\nx = g(); next(x)",
    "unclosed file": "file = open(1, 'w', closefd=False); file.write('pending')",
    "unclosed file kept by a module": "import helper; helper.f = open(1, 'w', closefd=False); helper.f.write('x')",
    "unclosed file kept by a standard module": "import os; os.file = open(1, 'w', closefd=False); os.file.write('x')",
    "SIGTERM": "import os; print('a'); os.kill(os.getpid(), 15)",
    "SIGKILL is not out of memory": "import os; os.kill(os.getpid(), 9)",
    "SIGINT": "import signal; signal.raise_signal(signal.SIGINT)",
    "segmentation fault": "import ctypes; ctypes.string_at(0)",
    "abort": "import os; os.abort()",
    "alarm": """
        import signal, time
        signal.signal(signal.SIGALRM, lambda *_: exit(9))
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        time.sleep(20)
    """,
    "signal dispositions": """
        import signal
        print([signal.getsignal(n) for n in (signal.SIGTERM, signal.SIGPIPE, signal.SIGCHLD, signal.SIGUSR1)])
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []))
    """,
    "forked child reaches the end": """
        import atexit, os
        atexit.register(print, 'atexit')
        if os.fork():
            print('child gave', os.waitstatus_to_exitcode(os.wait()[1]))
    """,
    "forked child exits with a code": """
        import os
        if os.fork() == 0:
            raise SystemExit(6)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """,
    "exec": "import os; os.execvp('sh', ['sh', '-c', 'echo replaced; exit 8'])",
    **{f"multiprocessing by {method}": f"""
        import multiprocessing
        def square(x):
            return x * x
        if __name__ == '__main__':
            pool = multiprocessing.get_context('{method}').Pool(1)
            print(pool.map(square, [2, 3]))
            pool.close()
            pool.join()
    """ for method in ("fork", "spawn", "forkserver")},
    "process left unjoined": "import multiprocessing; multiprocessing.Process(target=print, args=['child']).start()",
    "unittest.main": """
        import time, unittest
        time.perf_counter = lambda: 0
        class Test(unittest.TestCase):
            def test_right(self): self.assertEqual(1, 1)
            def test_wrong(self): self.assertEqual(1, 2)
        unittest.main()
    """,
    "doctest": "'''\n>>> 1 + 1\n3\n'''\nimport doctest; print(doctest.testmod())",
    "argparse": "import argparse; parser = argparse.ArgumentParser(); parser.add_argument('x'); parser.parse_args()",
    "pickle of a class in __main__": "import pickle\nclass A: pass\nprint(type(pickle.loads(pickle.dumps(A()))))",
    "local imports": "import colorsys, package; print(colorsys.LOCAL, package.NAME, package.__file__)",
    "module written by the program": "open('made.py', 'w').write('print(1)'); import made",
    "common standard modules": """
        import decimal, getpass, hashlib, socket, sqlite3, ssl, tempfile, uuid, zlib
        print(sqlite3.connect('db').execute('select 1').fetchall(), socket.gethostbyname('localhost'))
        print(tempfile.gettempdir(), bool(getpass.getuser()), uuid.uuid4().version)
    """,
}

JAVASCRIPT = {
    "empty": "",
    "both streams": "console.log('out é😀', {a: [1]}); console.error('err é😀')",
    "process.exit": "console.log('a'); process.exit(3); console.log('b')",
    "exitCode": "process.exitCode = 4",
    "exit 256": "process.exit(256)",
    "top-level return": "console.log(1); return; console.log(2)",
    "uncaught error": "function inner() { throw new TypeError('bad'); }\ninner();",
    "uncaught error in a module": "require('./helper').fail()",
    "uncaught error in a timer": "setTimeout(() => { throw new Error('late'); }, 1)",
    "thrown string": "throw 'text'",
    "unhandled rejection": "Promise.reject(new Error('no'))",
    "uncaughtException handler": "process.on('uncaughtException', (e, from) => console.log(e.message, from)); null.x",
    "syntax error": "console.log('never');\nlet = = 1",
    "missing module": "try { require('nope'); } catch (e) { console.log(e.code, e.requireStack); }",
    "argv and names": "console.log(process.argv, process.execArgv, __filename, __dirname, process.cwd())",
    "main module": "console.log(require.main === module, module.id, require('./helper').isMain, this, module.paths[0])",
    "module cache": "console.log(Object.keys(require.cache))",
    "no extra globals": "console.log(Object.keys(globalThis), typeof fs, process.send)",
    "order of the event loop": """
        setImmediate(() => console.log('immediate'));
        Promise.resolve().then(() => console.log('promise'));
        process.nextTick(() => console.log('tick'));
        console.log('main');
    """,
    "timers are awaited": "setTimeout(() => console.log('late'), 30); setTimeout(() => console.log('no'), 9e4).unref()",
    "exit handlers": "for (const name of ['exit', 'beforeExit']) process.on(name, (code) => console.log(name, code))",
    "exit handler sets the code": "process.on('exit', () => {}); process.on('exit', () => { process.exitCode = 6; })",
    "stdin read at once": "console.log(require('fs').readFileSync(0, 'utf8'))",
    "stdin by line": "require('readline').createInterface({input: process.stdin}).on('line', console.log)",
    "large output": "console.log('x'.repeat(300000))",
    "environment": "console.log(process.env.GREETING, require('child_process').execSync('echo $GREETING').toString())",
    "children's output": "require('child_process').spawn('echo', ['child'], {stdio: 'inherit'})",
    "fork": "process.send ? process.send('hi') : require('child_process').fork(__filename).on('message', console.log)",
    "worker": """
        const {Worker, isMainThread, parentPort} = require('worker_threads');
        isMainThread ? new Worker(__filename).on('message', console.log) : parentPort.postMessage('hi');
    """,
    "dynamic import": "import('node:path').then((path) => console.log(path.sep))",
    "module syntax": "import path from 'node:path'; console.log(path.sep)",
    "SIGTERM": "process.kill(process.pid, 'SIGTERM'); setTimeout(() => {}, 20000)",
}

SHELL = {
    "empty": "",
    "both streams": "echo 'out é😀'; printf 'err é😀' >&2",
    "exit 3": "exit 3",
    "status of the last command": "true; false",
    "errexit": "set -e; echo a; false; echo b",
    "unset variable": "set -u\necho $MISSING",
    "missing command": "echo a\nno_such_command",
    "syntax error": "echo first\nif then",
    "top-level return": "return 2; echo after",
    "names and arguments": 'echo "$0 $# ${BASH_SOURCE[*]} [${FUNCNAME[*]}] $LINENO $PWD"',
    "main guard": '[[ "${BASH_SOURCE[0]}" == "$0" ]] && echo main',
    "options": "echo $- $SHLVL $BASH_SUBSHELL; declare -F",
    "sourced file": "source ./helper.sh; helper",
    "xtrace": "set -x; echo traced",
    "stdin": 'read -r line; echo "got $line"; cat',
    "streams opened by path": "cat /dev/stdin > /dev/stderr",
    "environment": 'echo "$GREETING ${#GREETING}"; printenv GREETING',
    "exit trap": "trap 'echo bye $?' EXIT; exit 4",
    "SIGTERM": "echo a; kill -TERM $$; echo b",
    "SIGPIPE ends a writer quietly": 'yes | head -1; echo "${PIPESTATUS[*]}"',
    "jobs": "(exit 5) & wait $!; echo $?; wait",
    "process substitution and here-document": "cat <(echo a) - <<END\nb\nEND",
    "own descriptors": "exec 3>&1 4>&1; echo three >&3; ls /proc/self/fd",
    "common tools": "echo b a | tr ' ' '\\n' | sort | awk '{print NR, $0}' | sed s/a/c/",
    "exec": "exec sh -c 'echo replaced; exit 8'",
}
