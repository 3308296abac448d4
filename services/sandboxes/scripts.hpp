// Scripts that the daemon itself runs in a long-lived sandbox, for a template that a tenant has built.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet {

using OutputSink = std::function<void(std::string_view)>;

// A shell reads the result as one word, which is `text`.
[[nodiscard]] std::string shell_word(std::string_view text);

// A line that runs a client's script: with bash, as on E2B, or with sh where there is no bash.
[[nodiscard]] std::string in_clients_shell(std::string_view script);

// Runs the command to its end, and gives `sink` both of its streams. Throws Refused unless it succeeds.
[[nodiscard]] Task<> run_to_success(std::shared_ptr<LongLivedSandbox> sandbox, CommandRequest request, OutputSink sink,
                                    std::stop_token stop);

// Starts `command.start` apart from any command, so that no timeout ends it and the sandbox can be idle. Completes when
// `command.ready` has succeeded. Throws Refused if the first fails before that, or after ten minutes.
[[nodiscard]] Task<> run_start_command(std::shared_ptr<LongLivedSandbox> sandbox, StartCommand command, Environment env,
                                       OutputSink sink, std::stop_token stop);

}  // namespace sandfleet
