#include "services/tools/templating.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/split.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <nlohmann/json.hpp>

#include "core/outcome.hpp"
#include "core/template.hpp"

namespace sandfleet {
namespace {

using Replace = std::function<std::string(const std::string& name)>;

constexpr std::size_t kMostUrlBytes = 16 * kKiB;
constexpr std::size_t kMostCommandBytes = 127 * kKiB;

[[noreturn]] void refuse_argument(const std::string& name, std::string_view why) {
  throw Refused(RefusalCode::invalid_arguments, fmt::format("arguments[{}]: {}", name, why));
}

// Replaces `{name}` and `${NAME}` in one pass, so that inserted text is never read as a placeholder. If `argument` is
// empty, `{name}` stays. `{{name}}` becomes `{name}`.
std::string substitute(std::string_view text, const Replace& argument, const Replace& secret) {
  std::string result;
  for (std::size_t open = text.find('{'); open != std::string_view::npos; open = text.find('{')) {
    const std::size_t close = text.find('}', open);
    const std::string name(text.substr(open + 1, close - open - 1));
    if (name.starts_with('{') && is_variable_name(name.substr(1)) &&
        text.substr(open + 1 + name.size()).starts_with("}}")) {
      result.append(text.substr(0, open)).append(name).append("}");
      text.remove_prefix(close + 2);
      continue;
    }
    const bool is_secret = open > 0 && text[open - 1] == '$';
    const bool is_placeholder = close != std::string_view::npos && is_variable_name(name) && (is_secret || argument);
    result += text.substr(0, is_placeholder ? open - std::size_t{is_secret} : open + 1);
    if (is_placeholder) result += is_secret ? secret(name) : argument(name);
    text.remove_prefix((is_placeholder ? close : open) + 1);
  }
  return result.append(text);
}

std::vector<std::string> names_in(std::string_view text) {
  std::vector<std::string> names;
  substitute(text, [&](const std::string& name) { return names.emplace_back(name); }, std::identity());
  return names;
}

std::optional<std::string> whole_placeholder(std::string_view text) {
  const std::vector<std::string> names = names_in(text);
  return names.size() == 1 && text == "{" + names.front() + "}" ? std::optional(names.front()) : std::nullopt;
}

// Turns `{{name}}` into `{name}`, in a text that has no placeholder for an argument.
std::string unescaped(std::string_view text) {
  return substitute(text, {}, [](const std::string& name) { return "${" + name + "}"; });
}

// A placeholder inside a longer word could be part of a script, so it cannot be filled. It is refused, because leaving
// it unfilled would hide the mistake.
void refuse_partial_placeholder(const std::string& text, const char* unit) {
  const std::vector<std::string> names = names_in(text);
  if (names.empty() || whole_placeholder(text)) return;
  throw std::invalid_argument(
      fmt::format("a placeholder must be a whole {0}, and is not in {1}. For the text {{{2}}}, write {{{{{2}}}}}", unit,
                  text, names.front()));
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  if (!text.empty()) boost::split(parts, text, [separator](char each) { return each == separator; });
  return parts;
}

struct UrlParts {
  explicit UrlParts(std::string_view url) {
    const std::size_t query_at = std::min(url.find('?'), url.size());
    const std::size_t path_at = std::min(url.find('/', url.find("://") + 3), query_at);
    origin = url.substr(0, path_at);
    segments = split(url.substr(path_at, query_at - path_at), '/');
    parameters = split(url.substr(std::min(query_at + 1, url.size())), '&');
  }

  std::string origin;
  std::vector<std::string> segments;  // The first segment is empty.
  std::vector<std::string> parameters;
};

bool is_given(const ExactJson& arguments, const std::string& name) {
  return arguments.contains(name) && !arguments[name].is_null();
}

std::string as_text(const ExactJson& value, const std::string& name) {
  if (value.is_structured() || value.is_null()) refuse_argument(name, "must be a string, a number, or true or false");
  return value.is_string() ? value.get<std::string>() : exact_text(value);
}

// Percent-encoding alone is not safe here: some servers decode a path, or drop what follows a semicolon, before they
// resolve it.
std::string fill_segment(const std::string& segment, const ExactJson& arguments, const Replace& secret) {
  std::string last_name;
  const auto argument = [&](const std::string& name) {
    const std::string text = as_text(arguments.value(name, ExactJson()), last_name = name);
    const auto is_unsafe = [](unsigned char each) {
      return each < ' ' || std::string_view("/\\;%").find(static_cast<char>(each)) != std::string_view::npos;
    };
    if (text.empty() || std::ranges::any_of(text, is_unsafe))
      refuse_argument(name, "goes in a path, so it may not be empty or contain / \\ ; or %");
    return percent_encoded(text);
  };
  std::string filled = substitute(segment, argument, secret);
  if (!last_name.empty() && (filled == "." || filled == ".."))
    refuse_argument(last_name, "goes in a path, so it may not be . or ..");
  return filled;
}

void add_words(std::vector<std::string>& words, const std::string& name, const ExactJson& value,
               bool may_look_like_option) {
  for (const ExactJson& item : value.is_array() ? value : ExactJson::array({value})) {
    const std::string& word = words.emplace_back(as_text(item, name));
    if (word.find('\0') != std::string::npos) refuse_argument(name, "may not contain NUL");
    if (word.starts_with('-') && !is_number(item) && !may_look_like_option)
      refuse_argument(name, "may not begin with -");
  }
}

bool runs_its_argument(std::string_view word) {
  constexpr auto kRunners = std::to_array<std::string_view>(
      {"sh", "bash", "dash", "zsh", "python", "node", "nodejs", "perl", "ruby", "env", "timeout", "xargs", "nohup"});
  const std::string_view name = word.substr(word.rfind('/') + 1);
  return std::ranges::count(kRunners, name.substr(0, name.find_last_not_of("0123456789.") + 1)) > 0;
}

}  // namespace

std::string percent_encoded(std::string_view text) {
  return boost::urls::encode({text.data(), text.size()}, boost::urls::unreserved_chars);
}

std::vector<Placeholder> placeholders_in_url(std::string_view url) {
  if (!url.starts_with("http://") && !url.starts_with("https://"))
    throw std::invalid_argument("must begin with https:// or http://");
  const UrlParts parts(url);
  if (parts.origin.find_first_of("{@") != std::string::npos)
    throw std::invalid_argument("its host and port must be written out, with no user: an argument may not choose them");
  const auto sample = [](const std::string& /*name*/) { return std::string("00"); };
  const std::string example = substitute(url, sample, sample);
  const auto parsed = boost::urls::parse_absolute_uri(example);
  if (!parsed || parsed->encoded_host().empty() || url.find("%{") != std::string_view::npos)
    throw std::invalid_argument("is not a valid URL");

  std::vector<Placeholder> all;
  for (const std::string& segment : parts.segments) {
    for (std::string& name : names_in(segment)) all.push_back({std::move(name)});
  }
  for (const std::string& parameter : parts.parameters) {
    if (!names_in(parameter.substr(0, parameter.find('='))).empty())
      throw std::invalid_argument("an argument may be a parameter's value, and not its name");
    for (std::string& name : names_in(parameter)) all.push_back({std::move(name), /*may_be_absent=*/true});
  }
  return all;
}

std::string fill_url(std::string_view url, const ExactJson& arguments, const ReadSecret& read_secret) {
  const Replace secret = [&](const std::string& name) { return percent_encoded(read_secret(name)); };
  const Replace value = [&](const std::string& name) { return percent_encoded(as_text(arguments[name], name)); };
  const auto has_argument = [&](const std::string& name) { return is_given(arguments, name); };
  UrlParts parts(url);
  for (std::string& segment : parts.segments) segment = fill_segment(segment, arguments, secret);
  std::string filled = fmt::format("{}{}", parts.origin, fmt::join(parts.segments, "/"));
  char separator = '?';
  for (const std::string& parameter : parts.parameters) {
    if (std::ranges::all_of(names_in(parameter), has_argument))
      filled.append(1, std::exchange(separator, '&')).append(substitute(parameter, value, secret));
  }
  if (filled.size() > kMostUrlBytes)
    throw Refused(RefusalCode::invalid_arguments, "arguments: they make a URL of more than 16 KiB");
  return filled;
}

std::vector<Placeholder> placeholders_in_command(const std::vector<std::string>& command) {
  std::vector<Placeholder> all;
  std::string_view last_word;
  bool is_program_next = true;  // An interpreter runs its first word that is not an option.
  for (const std::string& word : command) {
    const std::optional<std::string> name = whole_placeholder(word);
    refuse_partial_placeholder(word, "word");
    if (name && is_program_next)
      throw std::invalid_argument(word + " would be run as a program: use the effect executes_code, with no command");
    if (name) all.push_back({*name, /*may_be_absent=*/true});
    // A fixed word would shift if an earlier argument were absent.
    if (!name) std::ranges::for_each(all, [](Placeholder& earlier) { earlier.may_be_absent = false; });
    // An option's value, a duration and a variable for `env` are not yet the program.
    const bool is_setting = word.starts_with('-') || last_word == "-o" || last_word == "-O" || last_word == "-W" ||
                            last_word == "-X" || last_word == "timeout" || word.find('=') < word.find_first_of(" (");
    is_program_next = (is_program_next && is_setting) || runs_its_argument(word);
    last_word = word;
  }
  return all;
}

std::vector<std::string> fill_command(const std::vector<std::string>& command, const ExactJson& arguments) {
  std::vector<std::string> words;
  bool has_ended_options = false;
  std::string absent;
  for (const std::string& word : command) {
    has_ended_options = has_ended_options || word == "--";
    const std::optional<std::string> name = whole_placeholder(word);
    if (name && (!is_given(arguments, *name) || arguments[*name] == ExactJson::array())) {
      absent = *name;
      continue;
    }
    if (!absent.empty()) refuse_argument(absent, "must be given, as the command has more after it");
    if (name) add_words(words, *name, arguments[*name], has_ended_options);
    if (!name) words.push_back(unescaped(word));
  }
  std::size_t bytes = 0;
  for (const std::string& word : words) bytes += word.size() + 8;
  if (bytes > kMostCommandBytes)
    throw Refused(RefusalCode::invalid_arguments, "arguments: they make a command of more than 127 KiB");
  return words;
}

std::vector<Placeholder> placeholders_in_body(const nlohmann::json& body) {
  std::vector<Placeholder> all;
  for (const nlohmann::json& leaf : body.flatten()) {
    if (!leaf.is_string()) continue;
    const auto& text = leaf.get_ref<const std::string&>();
    refuse_partial_placeholder(text, "string");
    std::ignore = fill_secrets(text, [](const std::string& name) -> std::string {
      throw std::invalid_argument("${" + name + "} is filled in only in the url and the headers");
    });
    if (auto name = whole_placeholder(text)) all.push_back({std::move(*name), /*may_be_absent=*/true});
  }
  return all;
}

ExactJson fill_body(const ExactJson& body, const ExactJson& arguments) {
  if (body.is_string()) return unescaped(body.get_ref<const std::string&>());
  if (!body.is_structured()) return body;
  ExactJson filled(body.type());
  for (const auto& [key, value] : body.items()) {
    const auto name = value.is_string() ? whole_placeholder(value.get_ref<const std::string&>()) : std::nullopt;
    if (name && !arguments.contains(*name)) continue;
    (body.is_object() ? filled[key] : filled.emplace_back()) = name ? arguments[*name] : fill_body(value, arguments);
  }
  return filled;
}

std::string fill_secrets(std::string_view text, const ReadSecret& read_secret) {
  return substitute(text, {}, read_secret);
}

}  // namespace sandfleet
