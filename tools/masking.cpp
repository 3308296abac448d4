#include "tools/masking.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "core/base64.hpp"
#include "core/json_text.hpp"
#include "os/environment.hpp"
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

void hide(std::vector<bool>& hidden, std::size_t at, std::size_t size) {
  std::fill_n(hidden.begin() + static_cast<std::ptrdiff_t>(at), size, true);
}

void hide_form(std::vector<bool>& hidden, std::string_view text, std::string_view form, Secrets::Cut cut) {
  for (auto at = text.find(form); at != std::string_view::npos; at = text.find(form, at + 1))
    hide(hidden, at, form.size());
  for (std::size_t size = 1; cut != Secrets::Cut::nowhere && size < form.size(); ++size) {
    if (cut == Secrets::Cut::at_end && text.ends_with(form.substr(0, size))) hide(hidden, text.size() - size, size);
    if (cut == Secrets::Cut::at_start && text.starts_with(form.substr(form.size() - size))) hide(hidden, 0, size);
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
  if (forms_.empty()) return std::string(text);
  std::vector<bool> hidden(text.size());
  for (const std::string& form : forms_) hide_form(hidden, text, form, cut);
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!hidden[at]) result += text[at];
    if (hidden[at] && (at == 0 || !hidden[at - 1])) result += kMask;
  }
  return result;
}

}  // namespace sandfleet
