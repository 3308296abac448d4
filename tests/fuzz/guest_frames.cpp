// Whatever a guest sends to a daemon that has a process, a read and a listing under way, each of them ends.
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <boost/asio/io_context.hpp>
#include <csignal>

#include "backends/channel/guest_sandbox.hpp"
#include "core/outcome.hpp"
#include "guest/frame.hpp"
#include "os/files.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/pending.hpp"

namespace sandfleet::test {
namespace {

class NullDriver final : public SandboxDriver {
 public:
  Task<std::int64_t> finish_start() override { co_return 0; }
  Task<int> out_of_memory_kills(bool /*is_suspected*/) override { co_return 0; }
  Task<> set_frozen(bool /*is_frozen*/) override { co_return; }
  void kill() override {}
  Task<> await_end() override { co_return; }
  Task<> remove() override { co_return; }
};

Task<> run_program(Sandbox& sandbox) {
  const std::unique_ptr<Process> process = sandbox.start({.argv = {"true"}});
  for (bool is_running = true; is_running;) {
    const ProcessEvent event = co_await process->next_event();
    is_running = std::holds_alternative<Output>(event);
  }
}

Task<> read_some(Sandbox& sandbox) {
  constexpr std::size_t kMostBytes = 100;
  const auto content = co_await sandbox.read_file("a", kMostBytes);
  must_hold(!content || content->size() <= kMostBytes);
}

Task<> list_folder(Sandbox& sandbox) try {
  const std::shared_ptr<Files> files = sandbox.files({});
  const std::unique_ptr<Listing> listing = files->list(".", 1, std::stop_token());
  for (bool has_more = true; has_more;) {
    const std::vector<FileEntry> entries = co_await listing->next_entries();
    has_more = !entries.empty();
  }
} catch (const Refused& refused) {
  must_hold(!refused.refusal().detail.empty());
}

}  // namespace

void fuzz(std::string_view bytes) {
  std::signal(SIGPIPE, SIG_IGN);
  spdlog::set_level(spdlog::level::off);
  asio::io_context loop;
  const Executor executor = loop.get_executor();
  const auto settle = [&loop] {
    loop.restart();
    loop.poll();
  };
  SocketPair sockets = make_socket_pair(SOCK_STREAM);
  std::string greeting;
  append_frame(greeting, {FrameType::ready, 0, {}});
  write_all(sockets.theirs.get(), greeting, "the channel");
  const Template spec;
  const Pending connected(executor, connect_guest(std::move(sockets.ours), std::make_unique<NullDriver>(), spec, {}));
  settle();
  Sandbox& sandbox = *connected.get().value();

  const std::array tasks{Pending(executor, completion_of(run_program(sandbox))),
                         Pending(executor, completion_of(read_some(sandbox))),
                         Pending(executor, completion_of(list_folder(sandbox)))};
  settle();
  write_all(sockets.theirs.get(), bytes, "the channel");
  settle();
  sockets.theirs.reset();
  settle();
  must_hold(std::ranges::all_of(tasks, &Pending<bool>::is_done));
  const Pending destroyed(executor, completion_of(sandbox.destroy()));
  settle();
  must_hold(destroyed.is_done());
}

}  // namespace sandfleet::test
