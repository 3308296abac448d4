#include "services/sandboxes/scripts.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/replace.hpp>

namespace sandfleet {
namespace {

constexpr Duration kLongestWaitForReady = std::chrono::minutes(10);

// `run_start_command` puts the shell functions `start` and `ready` before this script. The first failure of `ready` is
// shown, in case it can never succeed.
constexpr const char* kStartScript = R"sh(
log=/tmp/start-command.log status=/tmp/.start-command-status
rm -f $log $status
{ start || echo $? >$status; } >$log 2>&1 </dev/null &
is_ready() { ready || { sleep 0.05 && false; }; }
is_ready || until [ -s $status ] || is_ready >/dev/null 2>&1; do :; done
tail -c 65536 $log
[ ! -s $status ] || exit "$(cat $status)"
)sh";

}  // namespace

std::string shell_word(std::string_view text) {
  return '\'' + boost::replace_all_copy(std::string(text), "'", R"('\'')") + '\'';
}

std::string in_clients_shell(std::string_view script) {
  return R"sh("$(command -v bash || echo sh)" -c )sh" + shell_word(script);
}

Task<> run_to_success(std::shared_ptr<LongLivedSandbox> sandbox, CommandRequest request, OutputSink sink,
                      std::stop_token stop) {
  const LongLivedSandbox::InUse use = co_await sandbox->begin_use(stop);
  const std::shared_ptr<Command> command =
      co_await sandbox->commands().start(std::move(request), std::string(), /*keeps_input_open=*/false, stop);
  Command::Reader reader(command, Command::Reader::From::what_is_kept);
  while (const std::optional<Output> output = co_await reader.next(stop)) sink(output->bytes);
  const CommandEnd end = command->end().value_or(CommandEnd());
  if (end.status == RunStatus::ok) co_return;
  throw Refused(RefusalCode::start_failed, end.status == RunStatus::error && end.exit
                                               ? fmt::format("it exited with {}", end.exit->code)
                                               : fmt::format("it ended with the status {}", name_of(end.status)));
}

Task<> run_start_command(std::shared_ptr<LongLivedSandbox> sandbox, StartCommand command, Environment env,
                         OutputSink sink, std::stop_token stop) {
  const std::string script = fmt::format("start() {{ {}; }}\nready() {{ {}; }}{}", in_clients_shell(command.start),
                                         in_clients_shell(command.ready), kStartScript);
  CommandRequest request{.argv = {"sh", "-c", script}, .env = std::move(env), .timeout = kLongestWaitForReady};
  try {
    co_await run_to_success(std::move(sandbox), std::move(request), std::move(sink), std::move(stop));
  } catch (const Refused& refused) {
    throw Refused(refused.code(), fmt::format("the start command did not get ready: {}", refused.what()));
  }
}

}  // namespace sandfleet
