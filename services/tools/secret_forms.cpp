#include "services/tools/secret_forms.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "core/base64.hpp"
#include "services/tools/normalization.hpp"
#include "services/tools/templating.hpp"

namespace sandfleet {
namespace {

std::string hex_of(std::string_view bytes, std::string_view separator = {}) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const char byte : bytes) {
    if (!hex.empty()) hex += separator;
    hex += {kDigits[static_cast<unsigned char>(byte) / 16], kDigits[static_cast<unsigned char>(byte) % 16]};
  }
  return hex;
}

// The byte order in which `hexdump` and `od -x` print by default. An odd last byte is dropped.
std::string in_swapped_pairs(std::string bytes) {
  bytes.resize(bytes.size() / 2 * 2);
  for (std::size_t at = 0; at < bytes.size(); at += 2) std::swap(bytes[at], bytes[at + 1]);
  return bytes;
}

// The base64 of `value` inside a longer text, for each of its three possible alignments. Characters that depend on the
// neighbouring bytes are left out.
std::vector<std::string> inner_base64(const std::string& value) {
  std::vector<std::string> forms;
  for (const std::size_t offset : {0, 1, 2}) {
    const std::size_t first = ((offset * 8) + 5) / 6;
    const std::size_t end = (offset + value.size()) * 8 / 6;
    forms.push_back(to_base64(std::string(offset, '\0') + value).substr(first, end - std::min(first, end)));
  }
  return forms;
}

std::string escaped_for_json(const std::string& value, bool is_ascii) {
  const std::string quoted = nlohmann::json(value).dump(-1, ' ', is_ascii, nlohmann::json::error_handler_t::replace);
  return quoted.substr(1, quoted.size() - 2);
}

std::string with_lower_hex(std::string text) {
  for (auto at = text.find('%'); at != std::string::npos; at = text.find('%', at + 1))
    text.replace(at, 3, in_lower_case(text.substr(at, 3)));
  return text;
}

std::vector<std::string> encodings_of(const std::string& value) {
  std::vector<std::string> forms{hex_of(value)};
  for (std::string form : inner_base64(value)) {
    forms.push_back(form);
    std::ranges::replace(form, '+', '-');  // The alphabet for URLs.
    std::ranges::replace(form, '/', '_');
    forms.push_back(std::move(form));
  }
  return forms;
}

void drop_repeats(std::vector<std::string>& forms) {
  std::ranges::sort(forms);
  forms.erase(std::ranges::unique(forms).begin(), forms.end());
}

}  // namespace

void SecretForms::add(const std::string& secret) {
  if (secret.empty()) return;
  const std::string escaped = escaped_for_json(secret, /*is_ascii=*/false);
  const std::set<std::string> variants{secret, in_lower_case(secret), in_upper_case(secret), escaped,
                                       escaped_for_json(secret, /*is_ascii=*/true)};
  exact.insert(exact.end(), variants.begin(), variants.end());
  exact.push_back(boost::replace_all_copy(escaped, "/", "\\/"));
  const std::string percent = percent_encoded(secret);
  for (const std::string& form : {percent, boost::replace_all_copy(percent, "%2F", "/")})
    exact.insert(exact.end(), {form, with_lower_hex(form)});
  std::ranges::copy_if(encodings_of(secret), std::back_inserter(exact),
                       [](const std::string& form) { return form.size() >= kLeastFormBytes; });

  std::vector<std::string> forms = inner_base64(hex_of(secret));
  forms.insert(forms.end(), {hex_of(secret, ":"), hex_of(secret, "-"), boost::replace_all_copy(secret, " ", "+")});
  for (const std::string& encoded : inner_base64(secret)) forms.push_back(hex_of(encoded));
  for (const std::string& variant : variants) {
    forms.push_back(variant);
    std::ranges::move(encodings_of(variant), std::back_inserter(forms));
  }
  for (const std::size_t skipped : {0, 1}) forms.push_back(hex_of(in_swapped_pairs(secret.substr(skipped))));
  // Printers put quotes, operators or numbers between a secret's lines, so each line is looked for by itself too.
  std::istringstream lines(secret);
  for (std::string line; std::getline(lines, line);) forms.push_back(std::move(line));
  // Anything in the secret that looks like an escape is undone along with the real escapes, so add each layer.
  for (const std::string& form : forms) {
    std::string layer = normalize_text(form, Escapes::kept);
    for (int undone = 0; undone <= kMostEscapeLayers && layer.size() >= kLeastFormBytes; ++undone) {
      normalized.push_back(layer);
      if (layer.find_first_of("\\%") == std::string::npos) break;
      layer = normalize_text(layer, Escapes::undone);
    }
  }
  drop_repeats(exact);
  drop_repeats(normalized);
}

}  // namespace sandfleet
