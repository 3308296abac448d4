#include "services/sandboxes/context_bash.hpp"

#include <fmt/core.h>

#include <iterator>

#include "os/random.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kLongestMarkedLineBytes = 256;

// One word for bash, in printable ASCII, so that it means the same in every locale.
std::string bash_word(std::string_view text) {
  std::string word = "$'";
  for (const char each : text) {
    if (each >= ' ' && each <= '~' && each != '\'' && each != '\\') {
      word += each;
    } else {
      fmt::format_to(std::back_inserter(word), "\\x{:02x}", static_cast<unsigned char>(each));
    }
  }
  return word + "'";
}

// Whether `bytes` begin with a message, or may turn out to once more of them have come.
bool may_begin_with_message(std::string_view bytes, std::string_view mark) {
  if (!mark.starts_with(bytes.substr(0, mark.size()))) return false;
  return bytes.size() < kLongestMarkedLineBytes ||
         bytes.substr(0, kLongestMarkedLineBytes).find('\n') != std::string_view::npos;
}

}  // namespace

std::string bash_cell_request(std::string_view code, const Environment& env) {
  std::string assignments;
  for (const auto& [name, value] : env) assignments += fmt::format("{}={} ", name, bash_word(value));
  return fmt::format("__sandfleet_variables={} __sandfleet_code={}\t\n", bash_word(assignments), bash_word(code));
}

std::string bash_sync_request(std::string_view text, bool reseeds) {
  const std::string seed = reseeds ? fmt::format(" RANDOM=$((16#{}))", random_hex(8)) : "";
  return fmt::format("\n__sandfleet_sync={}{}\t\n", bash_word(text), seed);
}

std::vector<BashStream::Piece> BashStream::add(std::string_view bytes) {
  const std::string all = std::move(held_) + std::string(bytes);
  std::string_view rest = all;
  std::vector<Piece> pieces;
  while (!rest.empty()) {
    std::size_t mark = rest.find(mark_.front());
    while (mark != std::string_view::npos && !may_begin_with_message(rest.substr(mark), mark_))
      mark = rest.find(mark_.front(), mark + 1);
    const std::string_view output = rest.substr(0, mark);
    if (!output.empty()) pieces.push_back({.text = std::string(output)});
    rest.remove_prefix(output.size());

    const std::size_t end = rest.find('\n');
    if (end == std::string_view::npos) break;
    pieces.push_back({.is_message = true, .text = std::string(rest.substr(0, end).substr(mark_.size()))});
    rest.remove_prefix(end + 1);
  }
  held_ = rest;
  return pieces;
}

}  // namespace sandfleet
