// The module `_sandfleet`: the parts of runners/runner.py that Python cannot do. It keeps to the stable ABI, so one
// build serves every CPython from 3.9.
#define Py_LIMITED_API 0x03090000  // NOLINT(readability-identifier-naming)
#include <Python.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "guest/layout.hpp"
#include "guest/spawn_loop.hpp"

namespace sandfleet {
namespace {

pid_t runner_pid = 0;
ino_t control_inode = 0;

ino_t inode_of(int fd) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 ? status.st_ino : 0;
}

// The last exit handler, which sends the exit code to the supervisor. Unmapping an interpreter takes longer than a
// short run, so the run ends here instead of at the real exit.
void report_exit(int code, void* /*unused*/) {
  // The program may have forked, or reused the descriptor's number.
  if (::getpid() != runner_pid || inode_of(layout::kPythonControlFd) != control_inode) return;
  std::fflush(nullptr);
  const auto byte = static_cast<unsigned char>(code);
  if (::send(layout::kPythonControlFd, &byte, 1, MSG_NOSIGNAL) != 1) return;
  for (;;) ::pause();
}

// Allocates and leaks blocks of one size until they come out adjacent, which shows that the heap's holes are full.
void take_scattered_blocks(void* (*allocate)(std::size_t), std::size_t size) {
  constexpr int kMostBlocks = 200'000;
  const std::size_t wanted_bytes = std::max<std::size_t>(2048, 4 * size);
  const char* last = nullptr;
  std::size_t bytes_in_a_row = 0;
  for (int taken = 0; taken < kMostBlocks && bytes_in_a_row < wanted_bytes; ++taken) {
    const auto* block = static_cast<const char*>(allocate(size));
    bytes_in_a_row = block == last + size ? bytes_in_a_row + size : 0;
    last = block;
  }
}

// Fills the holes in the zygote's heap. After a fork, a new object in such a hole costs the copy of a page, whereas
// hundreds of objects can share a fresh page.
PyObject* fill_holes(PyObject* /*module*/, PyObject* /*no_args*/) {
  for (std::size_t size = 16; size <= 512; size += 16) take_scattered_blocks(PyObject_Malloc, size);
  ::malloc_trim(0);
  Py_RETURN_NONE;
}

PyObject* fork_into_sandboxes(PyObject* /*module*/, PyObject* /*no_args*/) {
  const std::array<const char*, 3> supervisor_argv{layout::kGuest, "adopt", nullptr};
  // One call covers all forks, because no Python code runs in the zygote between them.
  PyOS_BeforeFork();
  serve_spawn_requests(const_cast<char* const*>(supervisor_argv.data()), /*fork_caller=*/true);
  PyOS_AfterFork_Child();
  Py_RETURN_NONE;
}

// Moves the control socket to its lasting descriptor, which is returned, and tells the supervisor that the interpreter
// is ready.
PyObject* take_control_socket(PyObject* /*module*/, PyObject* /*no_args*/) {
  if (::dup3(layout::kParentFd, layout::kPythonControlFd, O_CLOEXEC) < 0) return PyErr_SetFromErrno(PyExc_OSError);
  ::close(layout::kParentFd);
  runner_pid = ::getpid();
  control_inode = inode_of(layout::kPythonControlFd);
  ::on_exit(report_exit, nullptr);
  std::fflush(nullptr);  // Touches the pages that the flush in `report_exit` will need.
  if (::send(layout::kPythonControlFd, "r", 1, MSG_NOSIGNAL) != 1) return PyErr_SetFromErrno(PyExc_OSError);
  return PyLong_FromLong(layout::kPythonControlFd);
}

// Returns the exception that ended the program, or None. Prints the exception unless it is SystemExit.
PyObject* execute(PyObject* /*module*/, PyObject* args) {
  PyObject* compile = nullptr;
  PyObject* source = nullptr;
  PyObject* path = nullptr;
  PyObject* globals = nullptr;
  if (PyArg_UnpackTuple(args, "execute", 4, 4, &compile, &source, &path, &globals) == 0) return nullptr;
  PyObject* code = PyObject_CallFunction(compile, "OOs", source, path, "exec");
  if (code != nullptr && PyEval_EvalCode(code, globals, globals) != nullptr) Py_RETURN_NONE;

  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  if (PyErr_GivenExceptionMatches(type, PyExc_SystemExit) == 0) {
    Py_INCREF(error);
    PyErr_Restore(type, error, traceback);
    PyErr_Print();
  }
  return error;
}

// run_main(receive, conclude, run_exit_handlers, finish, ...) runs a program from start to exit. Every step that can
// run the program's code is called from C, so that no Python frame of the runner is on the program's stack.
PyObject* run_main(PyObject* module, PyObject* steps) {
  PyObject* program = PyObject_CallNoArgs(PyTuple_GetItem(steps, 0));
  if (program == nullptr) {
    PyErr_Print();
    Py_Exit(1);
  }
  // Give the program back the two levels of recursion that this call and its functools.partial used. Neither returns.
  Py_LeaveRecursiveCall();
  Py_LeaveRecursiveCall();
  PyObject* error = execute(module, program);
  Py_DECREF(program);

  PyObject* concluded = error == nullptr ? nullptr : PyObject_CallFunction(PyTuple_GetItem(steps, 1), "N", error);
  const int code = concluded == nullptr ? 1 : static_cast<int>(PyLong_AsLong(concluded));
  const bool is_finished = concluded != nullptr && PyObject_CallNoArgs(PyTuple_GetItem(steps, 2)) != nullptr &&
                           PyObject_CallNoArgs(PyTuple_GetItem(steps, 3)) == Py_True;
  if (is_finished) std::exit(code);  // NOLINT(concurrency-mt-unsafe): `finish` saw no other thread.
  if (PyErr_Occurred() != nullptr) PyErr_Print();
  Py_Exit(code);
}

std::array<PyMethodDef, 6> methods{{{"fill_holes", fill_holes, METH_NOARGS, nullptr},
                                    {"fork_into_sandboxes", fork_into_sandboxes, METH_NOARGS, nullptr},
                                    {"take_control_socket", take_control_socket, METH_NOARGS, nullptr},
                                    {"execute", execute, METH_VARARGS, nullptr},
                                    {"run_main", run_main, METH_VARARGS, nullptr},
                                    {}}};

PyModuleDef definition{PyModuleDef_HEAD_INIT, "_sandfleet", nullptr, -1, methods.data()};

}  // namespace
}  // namespace sandfleet

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
PyMODINIT_FUNC PyInit__sandfleet() { return PyModule_Create(&sandfleet::definition); }
