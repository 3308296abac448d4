#include "images/dockerfile.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string_view>

#include "core/template.hpp"
#include "images/oci_layout.hpp"

namespace sandfleet {
namespace {

using Words = std::vector<std::string>;

constexpr std::size_t kMostValueBytes = 4096;  // An ARG that repeats the one before it would double without end.

// Splits at blanks outside quotes. The quotes stay.
Words split_words(const std::string& line) {
  Words words{""};
  char quote = 0;
  for (const char each : line) {
    if (quote == 0 && (each == ' ' || each == '\t')) {
      if (!words.back().empty()) words.emplace_back();
      continue;
    }
    if (each == quote) {
      quote = 0;
    } else if (quote == 0 && (each == '"' || each == '\'')) {
      quote = each;
    }
    words.back() += each;
  }
  return words;
}

// The word that ends the here-document which `word` begins, or nothing.
std::string here_document_end(std::string word) {
  if (!word.starts_with("<<") || word.starts_with("<<<")) return {};
  std::erase_if(word, [](char each) { return std::string_view("<-\"'").find(each) != std::string_view::npos; });
  return is_variable_name(word) ? word : "";
}

// Joins continued lines, and leaves out comments and here-documents.
std::vector<Words> read_instructions(std::string text) {
  if (constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF"; text.starts_with(kByteOrderMark))
    text.erase(0, kByteOrderMark.size());
  std::vector<Words> instructions;
  std::string joined;
  Words awaited_ends;
  char escape = '\\';
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    boost::trim_right(line);
    std::string bare = boost::trim_left_copy(line);
    if (!awaited_ends.empty()) {
      if (bare == awaited_ends.front()) awaited_ends.erase(awaited_ends.begin());
    } else if (bare.empty() || bare.starts_with('#')) {
      std::erase(bare, ' ');
      if (instructions.empty() && boost::to_lower_copy(bare) == "#escape=`") escape = '`';
    } else if (line.ends_with(escape)) {
      joined += line.substr(0, line.size() - 1);
    } else {
      for (const std::string& word : instructions.emplace_back(split_words(std::exchange(joined, {}) + line))) {
        if (std::string end = here_document_end(word); !end.empty()) awaited_ends.push_back(std::move(end));
      }
    }
  }
  return instructions;
}

// Removes quotes, and replaces $NAME, ${NAME}, ${NAME:-OTHERWISE} and ${NAME:+IF_SET}. Consumes `text` up to `end`.
std::string expand(std::string_view& text, const BuildArguments& values, char end, int depth);

// `text` begins after the dollar sign.
std::string expand_variable(std::string_view& text, const BuildArguments& values, int depth) {
  const auto take = [&](char wanted) {
    const bool is_there = text.starts_with(wanted);
    if (is_there) text.remove_prefix(1);
    return is_there;
  };
  const bool has_braces = take('{');
  const std::string name(
      text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")));
  text.remove_prefix(name.size());
  std::string value = values.contains(name) ? values.at(name) : "";
  if (!has_braces) return value;
  take(':');
  const bool is_if_set = take('+');
  take('-');
  std::string other = expand(text, values, '}', depth + 1);
  take('}');
  if (is_if_set) return value.empty() ? "" : other;
  return value.empty() ? other : value;
}

std::string expand(std::string_view& text, const BuildArguments& values, char end, int depth) {
  if (depth > 16) throw std::runtime_error("the Dockerfile's variables are nested too deeply");
  std::string result;
  while (!text.empty() && text.front() != end) {
    const char each = text.front();
    text.remove_prefix(1);
    if (each == '$') {
      result += expand_variable(text, values, depth);
    } else if (each != '"' && each != '\'') {
      result += each;
    }
    result.resize(std::min(result.size(), kMostValueBytes));
  }
  return result;
}

std::string expanded(std::string_view text, const BuildArguments& values) { return expand(text, values, '\0', 0); }

// The working state of one find_named_images call.
class ImageFinder {
 public:
  explicit ImageFinder(const BuildArguments& arguments) : arguments_(arguments) {
    const std::string architecture = host_architecture();
    for (const std::string side : {"BUILD", "TARGET"}) {
      values_[side + "OS"] = "linux";
      values_[side + "ARCH"] = architecture;
      values_[side + "PLATFORM"] = "linux/" + architecture;
    }
  }

  void read(Words words) {
    const std::string keyword = boost::to_lower_copy(words.front());
    const auto operands =
        std::find_if(words.begin() + 1, words.end(), [](const std::string& word) { return !word.starts_with("--"); });
    if (keyword == "arg" && !has_from_) std::for_each(operands, words.end(), [&](const auto& word) { declare(word); });
    if (keyword == "from" && operands != words.end()) begin_stage({operands, words.end()});
    if (keyword == "copy" || keyword == "run")
      std::for_each(words.begin() + 1, operands, [&](const auto& flag) { read_flag(flag); });
  }

  std::vector<NamedImage> finish() {
    if (!has_from_) throw std::runtime_error("the Dockerfile has no FROM");
    return std::move(images_);
  }

 private:
  void declare(const std::string& word) {
    const std::size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    if (arguments_.contains(name)) {
      values_[name] = arguments_.at(name);
    } else if (equals != std::string::npos) {
      values_[name] = expanded(word.substr(equals + 1), values_);
    }
  }

  void begin_stage(const Words& operands) {
    has_from_ = true;
    note(operands.front());
    if (operands.size() >= 3) stages_.insert(boost::to_lower_copy(operands[2]));
  }

  void read_flag(const std::string& flag) {
    if (!flag.starts_with("--from=") && !flag.starts_with("--mount=")) return;
    std::istringstream options(flag.substr(flag.starts_with("--from=") ? 2 : flag.find('=') + 1));
    for (std::string option; std::getline(options, option, ',');) {
      constexpr std::string_view kFrom = "from=";
      const bool is_stages_number = option.find_first_not_of("0123456789", kFrom.size()) == std::string::npos;
      if (option.starts_with(kFrom) && !is_stages_number) note(option.substr(kFrom.size()));
    }
  }

  void note(const std::string& written) {
    NamedImage image{written, expanded(written, values_)};
    if (image.name.empty()) throw std::runtime_error("the Dockerfile's " + written + " is empty: give a --build-arg");
    if (image.name == "scratch" || stages_.contains(boost::to_lower_copy(image.name))) return;
    if (images_.size() == 64) throw std::runtime_error("the Dockerfile names more than 64 images");
    if (std::ranges::count(images_, image) == 0) images_.push_back(std::move(image));
  }

  const BuildArguments& arguments_;
  BuildArguments values_;  // Those of the ARGs before the first FROM.
  bool has_from_ = false;
  std::set<std::string> stages_;
  std::vector<NamedImage> images_;
};

}  // namespace

std::vector<NamedImage> find_named_images(const std::string& dockerfile, const BuildArguments& arguments) {
  if (dockerfile.find('\0') != std::string::npos)
    throw std::runtime_error("the Dockerfile is not UTF-8 text. If it is UTF-16, save it as UTF-8");
  ImageFinder finder(arguments);
  for (Words& instruction : read_instructions(dockerfile)) finder.read(std::move(instruction));
  return finder.finish();
}

}  // namespace sandfleet
