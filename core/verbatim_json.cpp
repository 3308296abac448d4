#include "core/verbatim_json.hpp"

#include <algorithm>

#include "core/utf8.hpp"

namespace sandfleet {
namespace {

// Checks JSON's grammar without recursion. Each `take_` function consumes what it names, or returns false if the text
// does not continue that way.
class JsonChecker {
 public:
  JsonChecker(std::string_view text, std::size_t most_depth) : rest_(text), most_depth_(most_depth) {}

  bool take_document() {
    do {
      if (!take_value_start()) return false;
      skip_space();
      for (; !closers_.empty() && take(closers_.back()); skip_space()) closers_.pop_back();
    } while (!closers_.empty() && take(',') && (closers_.back() == ']' || take_key()));
    return closers_.empty() && rest_.empty();
  }

 private:
  // Consumes opening brackets up to and including the first scalar. Stops before the closing bracket of an empty array
  // or object.
  bool take_value_start() {
    for (skip_space(); rest_.starts_with('[') || rest_.starts_with('{'); skip_space()) {
      if (closers_.size() == most_depth_) return false;
      closers_ += rest_.front() == '[' ? ']' : '}';
      rest_.remove_prefix(1);
      skip_space();
      if (rest_.starts_with(closers_.back())) return true;
      if (closers_.back() == '}' && !take_key()) return false;
    }
    if (rest_.starts_with('"')) return take_string();
    return take_word("true") || take_word("false") || take_word("null") || take_number();
  }

  bool take_key() {
    skip_space();
    if (!take_string()) return false;
    skip_space();
    return take(':');
  }

  bool take_string() {
    if (!take('"')) return false;
    while (!take('"')) {
      const std::size_t size = utf8_character_size(rest_);
      if (size == 0 || static_cast<unsigned char>(rest_.front()) < ' ') return false;
      const bool is_escape = rest_.front() == '\\';
      rest_.remove_prefix(size);
      if (is_escape && !take_escape()) return false;
    }
    return true;
  }

  bool take_escape() {
    if (!take('u')) return take_one_of(R"("\/bfnrt)");
    constexpr std::string_view kHex = "0123456789abcdefABCDEF";
    return take_one_of(kHex) && take_one_of(kHex) && take_one_of(kHex) && take_one_of(kHex);
  }

  bool take_number() {
    take('-');
    if (!take('0') && !take_digits()) return false;
    if (take('.') && !take_digits()) return false;
    if (!take_one_of("eE")) return true;
    take_one_of("+-");
    return take_digits();
  }

  bool take_digits() { return skip_all_of("0123456789") > 0; }
  void skip_space() { skip_all_of(" \t\n\r"); }

  std::size_t skip_all_of(std::string_view characters) {
    const std::size_t count = std::min(rest_.find_first_not_of(characters), rest_.size());
    rest_.remove_prefix(count);
    return count;
  }

  bool take(char character) {
    if (!rest_.starts_with(character)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  bool take_one_of(std::string_view characters) {
    return !rest_.empty() && characters.find(rest_.front()) != std::string_view::npos && take(rest_.front());
  }

  bool take_word(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  std::string_view rest_;
  std::size_t most_depth_;
  std::string closers_;  // The closing bracket of each open array or object, the innermost last.
};

}  // namespace

bool is_json(std::string_view text) { return JsonChecker(text, text.size()).take_document(); }

bool is_one_line_ascii_json(std::string_view text) {
  constexpr std::size_t kMostDepth = 64;
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }) &&
         JsonChecker(text, kMostDepth).take_document();
}

void append_member(std::string& object, std::string_view name, std::string_view value) {
  object.pop_back();
  if (object.size() > 1) object += ',';
  object.append("\"").append(name).append("\":").append(value).append("}");
}

}  // namespace sandfleet
