#include "tools/masking.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "core/base64.hpp"
#include "core/json_text.hpp"
#include "os/environment.hpp"
#include "tools/spelling.hpp"
#include "tools/templating.hpp"

namespace sandfleet {
namespace {

constexpr std::string_view kMask = "[secret]";
constexpr std::size_t kLeastEncodedBytes = 8;  // Anything shorter would turn up by chance.

// Those characters of its base64 that do not depend on its neighbours, when `offset` bytes come before it.
std::string inner_base64(const std::string& value, std::size_t offset) {
  const std::size_t first = ((offset * 8) + 5) / 6;
  const std::size_t end = (offset + value.size()) * 8 / 6;
  return to_base64(std::string(offset, '\0') + value).substr(first, end - std::min(first, end));
}

std::string with_lower_hex(std::string text) {
  for (auto at = text.find('%'); at != std::string::npos; at = text.find('%', at + 1))
    text.replace(at, 3, boost::to_lower_copy(text.substr(at, 3)));
  return text;
}

// `hidden` stays empty until something is found, so that a text without secrets is never walked byte by byte.
void hide(std::vector<bool>& hidden, std::size_t at, std::size_t size) {
  hidden.resize(std::max(hidden.size(), at + size));
  std::fill_n(hidden.begin() + static_cast<std::ptrdiff_t>(at), size, true);
}

void hide_form(std::vector<bool>& hidden, std::string_view text, std::string_view form) {
  for (auto at = text.find(form); at != std::string_view::npos; at = text.find(form, at + 1))
    hide(hidden, at, form.size());
}

// A part of `form`, of at least `least` bytes, that lies `margin` bytes from the cut.
void hide_part(std::vector<bool>& hidden, std::string_view text, std::string_view form, Secrets::Cut cut,
               std::size_t least = 1, std::size_t margin = 0) {
  if (cut == Secrets::Cut::nowhere) return;
  for (std::size_t size = least; size < form.size() && margin + size <= text.size(); ++size) {
    const std::size_t last = text.size() - margin - size;
    if (cut == Secrets::Cut::at_end && form.starts_with(text.substr(last, size))) hide(hidden, last, size + margin);
    if (cut == Secrets::Cut::at_start && form.ends_with(text.substr(margin, size))) hide(hidden, 0, margin + size);
  }
}

// Encoders differ in what they escape and where they wrap, so those spellings are too many to list as forms.
void hide_escaped(std::vector<bool>& hidden, std::string_view text, const std::vector<std::string>& forms,
                  Secrets::Cut cut) {
  const std::string plain = plain_spelling(text);
  std::vector<bool> found;
  for (const std::string& form : forms) {
    const std::string plain_form = plain_spelling(form);
    if (plain_form.size() < kLeastEncodedBytes) continue;
    hide_form(found, plain, plain_form);
    // The cut may have left the stump of an escape.
    for (std::size_t stump = 0; stump < kLongestEscape; ++stump)
      hide_part(found, plain, plain_form, cut, kLeastEncodedBytes / 2, stump);
  }
  if (found.empty() && hidden.empty()) return;
  found.resize(plain.size());
  hidden.resize(text.size());
  auto next_found = found.cbegin();
  for (std::size_t at = 0; at < text.size();) {
    const Spelling spelling(text.substr(at));
    const auto first_found = std::exchange(next_found, next_found + std::ssize(spelling.plain()));
    const auto first_hidden = hidden.cbegin() + static_cast<std::ptrdiff_t>(at);
    // An escape goes whole or not at all, so that JSON stays valid.
    if (std::count(first_found, next_found, true) + std::count(first_hidden, first_hidden + spelling.size(), true) > 0)
      hide(hidden, at, spelling.size());
    at += spelling.size();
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

void Secrets::add(const std::string& value) {
  const std::string quoted = to_text(value);
  const std::string escaped = quoted.substr(1, quoted.size() - 2);
  // A host's name is put in lower case.
  forms_.insert(forms_.end(),
                {value, boost::to_lower_copy(value), escaped, boost::replace_all_copy(escaped, "/", "\\/")});
  const std::string ascii = nlohmann::json(value).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  forms_.push_back(ascii.substr(1, ascii.size() - 2));
  const std::string percent = percent_encoded(value);
  for (const std::string& form : {percent, boost::replace_all_copy(percent, "%2F", "/")}) {
    forms_.insert(forms_.end(), {form, with_lower_hex(form)});
  }
  for (const std::size_t offset : {0, 1, 2}) {
    if (std::string encoded = inner_base64(value, offset); encoded.size() >= kLeastEncodedBytes)
      forms_.push_back(std::move(encoded));
  }
  std::ranges::sort(forms_);
  forms_.erase(std::ranges::unique(forms_).begin(), forms_.end());
}

// All are marked first, as replacing one could break up another that overlaps it.
std::string Secrets::masked(std::string_view text, Cut cut) const {
  if (empty()) return std::string(text);
  std::vector<bool> hidden;
  for (const std::string& form : forms_) {
    hide_form(hidden, text, form);
    hide_part(hidden, text, form, cut);
  }
  hide_escaped(hidden, text, forms_, cut);
  if (hidden.empty()) return std::string(text);
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!hidden[at]) result += text[at];
    if (hidden[at] && (at == 0 || !hidden[at - 1])) result += kMask;
  }
  return result;
}

}  // namespace sandfleet
