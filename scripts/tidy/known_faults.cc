// Never built. clang-tidy must report the marked lines and no others, which shows that neither the plugin nor
// the precompiled header hides a fault.

#include <coroutine>
#include <string>
#include <utility>
#include <vector>

struct Task : std::suspend_never {
  struct promise_type {  // finds readability-identifier-naming
    Task get_return_object();
    std::suspend_never initial_suspend();
    std::suspend_never final_suspend() noexcept;
    void return_void();
    void unhandled_exception();
  };
  int await_resume();
};

struct Spec {
  std::string name;
  int size;
};

Task start(Spec spec);
Task start_all(std::vector<int> sizes);
Task call(auto /*function*/) { return {}; }
Spec make_spec();

Task miscompiled(std::string name, Spec spec, bool fresh) {
  co_await start(Spec{name, 1});                  // finds sandfleet-coroutine-miscompile
  co_await start({.name = name, .size = 1});      // finds sandfleet-coroutine-miscompile
  co_await start(fresh ? make_spec() : spec);     // finds sandfleet-coroutine-miscompile
  co_await start_all(std::vector<int>{1, 2});     // finds sandfleet-coroutine-miscompile
  co_await call([name] { return name.size(); });  // finds sandfleet-coroutine-miscompile
  const Spec next{name, co_await start(spec)};    // finds sandfleet-coroutine-miscompile
}

Task compiled_right(std::string name) {
  Spec spec{name, 1};
  co_await start(std::move(spec));
  co_await start(make_spec());
  const auto later = []() -> Task { co_await start(make_spec()); };
  co_await later();
}

Task dangling(int size) {
  return [size]() -> Task {  // finds cppcoreguidelines-avoid-capturing-lambda-coroutines
    co_await start_all(std::vector<int>(size));
  }();
}

int moved(Spec spec) {
  start(std::move(spec));
  return spec.size;  // finds bugprone-use-after-move
}

int _Reserved();  // finds bugprone-reserved-identifier readability-identifier-naming

#define TWICE(x) x * 2  // finds bugprone-macro-parentheses
