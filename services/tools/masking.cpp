#include "services/tools/masking.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "core/outcome.hpp"
#include "os/environment.hpp"
#include "services/tools/normalization.hpp"

namespace sandfleet {
namespace {

constexpr std::string_view kMask = "[secret]";

// Records which bytes of a text belong to a secret. Nothing is allocated until the first match, so a text without
// secrets needs no further pass.
class Marks {
 public:
  [[nodiscard]] bool empty() const { return marks_.empty(); }
  [[nodiscard]] bool has(std::size_t at) const { return at < marks_.size() && marks_[at] != Mark::none; }

  // Whether the byte belongs to the same match as the byte before it.
  [[nodiscard]] bool is_continued(std::size_t at) const { return at < marks_.size() && marks_[at] == Mark::continued; }

  [[nodiscard]] bool has_any(std::size_t begin, std::size_t end) const {
    while (begin < end && !has(begin)) ++begin;
    return begin < end;
  }

  void add(std::size_t begin, std::size_t end, bool continues = false) {
    marks_.resize(std::max(marks_.size(), end));
    marks_[begin] = std::max(marks_[begin], continues ? Mark::continued : Mark::first);
    for (std::size_t at = begin + 1; at < end; ++at) marks_[at] = Mark::continued;
  }

 private:
  enum class Mark : std::uint8_t { none, first, continued };

  std::vector<Mark> marks_;
};

// Marks every occurrence of `form`. Uses Knuth-Morris-Pratt, so that overlapping matches still take linear time.
void mark_form(Marks& marks, std::string_view text, std::string_view form) {
  const auto* first = static_cast<const char*>(::memmem(text.data(), text.size(), form.data(), form.size()));
  if (first == nullptr) return;
  // By the number of bytes matched: how many still match after a mismatch.
  std::vector<std::size_t> fallback(form.size() + 1);
  const auto advance = [&](std::size_t matched, char next) {
    while (matched > 0 && (matched == form.size() || form[matched] != next)) matched = fallback[matched];
    return form[matched] == next ? matched + 1 : 0;
  };
  for (std::size_t at = 1; at < form.size(); ++at) fallback[at + 1] = advance(fallback[at], form[at]);
  std::size_t matched = 0;
  std::size_t marked_end = 0;
  for (std::size_t at = first - text.data(); at < text.size(); ++at) {
    matched = advance(matched, text[at]);
    if (matched < form.size()) continue;
    const std::size_t begin = at + 1 - form.size();
    marks.add(std::max(begin, marked_end), at + 1, /*continues=*/begin < marked_end);
    marked_end = at + 1;
  }
}

// Marks the longest part of `form` that the cut may have left. The part has at least `least` bytes, and lies `margin`
// bytes from the cut.
void mark_part(Marks& marks, std::string_view text, std::string_view form, Secrets::Cut cut, std::size_t least,
               std::size_t margin) {
  if (cut == Secrets::Cut::nowhere || margin >= text.size()) return;
  for (std::size_t size = std::min(form.size() - 1, text.size() - margin); size >= least; --size) {
    const std::size_t last = text.size() - margin - size;
    if (cut == Secrets::Cut::at_end && form.starts_with(text.substr(last, size))) return marks.add(last, text.size());
    if (cut == Secrets::Cut::at_start && form.ends_with(text.substr(margin, size))) return marks.add(0, margin + size);
  }
}

// Normalizing drops spaces, so a secret's last backslash and the backslashes that begin the next word can look like one
// escape. If only such backslashes remain of the match at `at`, returns the match's end, and otherwise 0.
std::size_t end_of_stray_backslashes(std::string_view normalized, const Marks& marks, std::size_t at) {
  constexpr std::size_t kMostBackslashes = 256;
  const std::string_view before = normalized.substr(0, at);
  if (!before.ends_with('\\') && !before.ends_with("5c")) return 0;  // As in \u005c and %5c.
  std::size_t end = at;
  while (end - at < kMostBackslashes && marks.is_continued(end) && normalized[end] == '\\') ++end;
  return marks.is_continued(end) ? 0 : end;
}

// Maps the marks of a normalized text back to the original text. Spaces inside a match are masked, and line breaks are
// kept.
void copy_marks_to_original(Marks& marks, std::string_view text, Escapes escapes, std::string_view normalized,
                            const Marks& normalized_marks) {
  if (normalized_marks.empty()) return;
  std::size_t normalized_at = 0;
  std::size_t spared_end = 0;
  for (std::size_t at = 0; at < text.size();) {
    const TextToken token(text.substr(at), escapes);
    const std::size_t end = at + token.size();
    const std::size_t normalized_end = normalized_at + token.normalized().size();
    const bool continues = normalized_marks.is_continued(normalized_at);
    if (continues && text[at] == ' ' && normalized_at >= spared_end)
      spared_end = end_of_stray_backslashes(normalized, normalized_marks, normalized_at);
    const bool is_found =
        normalized_marks.has_any(normalized_at, normalized_end) || (continues && !token.is_line_break());
    if (is_found && normalized_at >= spared_end) marks.add(at, end, continues);
    at = end;
    normalized_at = normalized_end;
  }
}

// Extends marks to whole escapes, so that masked JSON stays valid. Only the outermost layer is treated so: in an inner
// layer, a secret's last backslash would swallow the quote that ends its string.
void mark_whole_escapes(Marks& marks, std::string_view text) {
  if (marks.empty()) return;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = at + TextToken(text.substr(at), Escapes::undone).size();
    if (marks.has_any(at, end)) marks.add(at, end);
    at = end;
  }
}

// Finds `forms` in a normalized text. Encoders differ in what they escape, so the search is repeated after undoing each
// of up to `layers` layers of escapes.
Marks find_normalized_forms(std::string_view normalized, std::span<const std::string> forms, Secrets::Cut cut,
                            int layers) {
  Marks marks;
  for (const std::string& form : forms) {
    mark_form(marks, normalized, form);
    // The cut may have left an incomplete escape.
    for (std::size_t stump = 0; stump < kLongestEscape / 2; ++stump)
      mark_part(marks, normalized, form, cut, kLeastFormBytes / 2, stump);
  }
  if (layers == 0 || normalized.find_first_of("\\%") == std::string_view::npos) return marks;
  const std::string inner = normalize_text(normalized, Escapes::undone);
  if (inner.size() < normalized.size())
    copy_marks_to_original(marks, normalized, Escapes::undone, inner,
                           find_normalized_forms(inner, forms, cut, layers - 1));
  return marks;
}

// The hex digits of a line from xxd, `hexdump -C` or `od -tx1z`, without the offset before them and the text after.
std::string dumped_digits(std::string_view line) {
  constexpr std::size_t kLeastOffsetDigits = 6;
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  const std::size_t offset_end = line.find_first_not_of("0123456789abcdefABCDEF");
  if (offset_end == std::string_view::npos || offset_end < kLeastOffsetDigits) return {};
  const bool is_xxd = line[offset_end] == ':';
  if (!is_xxd && line[offset_end] != ' ') return {};
  line.remove_prefix(offset_end + 1);
  return normalize_text(line.substr(0, is_xxd ? line.find("  ") : line.find_first_of("|>")), Escapes::kept);
}

// Returns where the line that contains `at` ends, and where the next begins. Inside JSON, a quote or an escaped line
// break also ends a line.
std::pair<std::size_t, std::size_t> end_of_line(std::string_view text, std::size_t at, bool is_json) {
  const char* const notable = is_json ? "\n\"\\" : "\n";
  for (; (at = text.find_first_of(notable, at)) != std::string_view::npos; at += 2) {
    if (text[at] != '\\') return {at, at + 1};
    if (text.substr(at + 1).starts_with('n')) return {at, at + 2};
  }
  return {text.size(), text.size()};
}

// Masks whole lines of a hex dump, since each line also shows its bytes as text.
void mark_dumped_lines(Marks& marks, std::string_view text, std::span<const std::string> forms, Secrets::Cut cut,
                       bool is_json) {
  struct Line {
    std::size_t begin, end, digits_begin, digits_end;
  };
  std::vector<Line> lines;
  std::string digits;
  for (std::size_t begin = 0; begin < text.size();) {
    const auto [end, next] = end_of_line(text, begin, is_json);
    const std::size_t before = digits.size();
    digits += dumped_digits(text.substr(begin, end - begin));
    if (digits.size() > before) lines.push_back({begin, end, before, digits.size()});
    begin = next;
  }
  const Marks found = find_normalized_forms(digits, forms, cut, /*layers=*/0);
  for (const Line& line : lines) {
    if (found.has_any(line.digits_begin, line.digits_end)) marks.add(line.begin, line.end);
  }
}

}  // namespace

std::string Secrets::read(const std::string& variable) {
  std::optional<std::string> value = environment_variable(variable.c_str());
  if (!value)
    throw Refused(RefusalCode::tool_unavailable,
                  fmt::format("the tool needs {}, which the daemon's environment lacks", variable));
  add(*value);
  return std::move(*value);
}

// All secrets are marked before any is replaced, as replacing one could break up another that overlaps it.
std::string Secrets::masked(std::string_view text, Cut cut) const {
  if (empty() || text.empty()) return std::string(text);
  Marks marks;
  for (const std::string& form : forms_.exact) {
    mark_form(marks, text, form);
    mark_part(marks, text, form, cut, /*least=*/1, /*margin=*/0);
  }
  const std::string normalized = normalize_text(text, Escapes::kept);
  copy_marks_to_original(marks, text, Escapes::kept, normalized,
                         find_normalized_forms(normalized, forms_.normalized, cut, kMostEscapeLayers));
  mark_dumped_lines(marks, text, forms_.normalized, cut, /*is_json=*/false);
  if (text.find("\\n") != std::string_view::npos)
    mark_dumped_lines(marks, text, forms_.normalized, cut, /*is_json=*/true);
  mark_whole_escapes(marks, text);
  if (marks.empty()) return std::string(text);
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!marks.has(at)) result += text[at];
    if (marks.has(at) && (at == 0 || !marks.has(at - 1))) result += kMask;
  }
  return result;
}

}  // namespace sandfleet
