#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "cli/csv/trace_reader.hpp"
#include "os/files.hpp"

namespace sandfleet::test {

// What `read` returns for a file that holds `text`. If it throws, the error's message without the file's name.
template <typename Read>
std::string outcome_of(std::string_view text, Read read) {
  const UniqueFd file = memory_file(text);
  const std::string path = path_of_descriptor(file.get());
  try {
    return read(path);
  } catch (const std::runtime_error& error) {
    const std::string message = error.what();
    return message.starts_with(path) ? message.substr(path.size() + 2) : "no file named in: " + message;
  }
}

// The trace in `text`, written as "2026-03-01T14:30:00Z 0+1500 2000+250": its start, if it has one, and then each
// arrival with any duration, in milliseconds.
inline std::string trace_in(std::string_view text, const TraceOptions& options = {}) {
  return outcome_of(text, [&](const std::string& path) {
    const auto in_ms = [](Duration time) {
      const auto rest = time.count() % 1000;
      return std::to_string(time.count() / 1000) + (rest == 0 ? "" : "." + std::to_string(1000 + rest).substr(1));
    };
    const Trace trace = read_trace(path, options);
    std::string shown = trace.start ? Calendar().timestamp(*trace.start) : "";
    for (const auto& [at, duration, size] : trace.arrivals) {
      shown += (shown.empty() ? "" : " ") + in_ms(at) + (trace.has_durations ? "+" + in_ms(duration) : "");
    }
    return shown;
  });
}

}  // namespace sandfleet::test
