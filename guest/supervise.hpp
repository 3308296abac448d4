#pragma once

#include <functional>
#include <optional>
#include <span>

#include "guest/child.hpp"
#include "guest/link.hpp"

namespace sandfleet {

// `words` are NAME=value entries and then a command. Nothing if there are none.
[[nodiscard]] std::optional<Child> launch_standby(std::span<char*> words);

// Makes this process a sandbox's supervisor, until the daemon is gone. What `prepare` throws is reported to the daemon.
void supervise(Link& link, const std::function<std::optional<Child>()>& prepare);

}  // namespace sandfleet
