// A file gives arrivals in their order, or a complaint.
#include <algorithm>
#include <stdexcept>

#include "cli/csv/trace_reader.hpp"
#include "os/files.hpp"
#include "tests/fuzz/target.hpp"

namespace sandfleet::test {

void fuzz(std::string_view bytes) {
  const UniqueFd file = memory_file(bytes);
  const std::string path = path_of_descriptor(file.get());
  Trace trace;
  try {
    trace = read_trace(path, {.most_lines = 100'000});  // A few bytes can count many runs.
  } catch (const std::runtime_error& error) {
    return must_hold(std::string_view(error.what()).starts_with(path));
  }
  must_hold(!trace.arrivals.empty() && trace.arrivals.front().at >= Duration(0));
  must_hold(std::ranges::is_sorted(trace.arrivals, {}, [](const auto& each) { return each.at; }));
  must_hold(std::ranges::all_of(trace.arrivals, [](const auto& each) { return each.duration >= Duration(0); }));
}

}  // namespace sandfleet::test
