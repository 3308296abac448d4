#include "services/builds/build_plan.hpp"

#include <fmt/core.h>

#include <cctype>
#include <filesystem>

namespace sandfleet {
namespace {

constexpr std::size_t kMostSteps = 500;
constexpr std::size_t kMostTags = 32;
constexpr std::size_t kMostScriptBytes = 100 * kKiB;
constexpr std::size_t kMostVariableBytes = 32 * kKiB;  // Of all steps together.

// Checks the parts of a plan, one after another. Its errors begin with `field`.
class PlanCheck {
 public:
  std::string field;

  void require(bool holds, std::string_view why) const {
    if (!holds) throw Refused(RefusalCode::invalid_field, fmt::format("{}: {}", field, why));
  }

  void check_script(const std::string& script) const { check_text(script, kMostScriptBytes, "a script"); }

  void operator()(const RunStep& step) const {
    check_script(step.script);
    if (!step.user.empty()) check_user(step.user);
  }

  void operator()(const CopyStep& step) const {
    require(is_plain_name(step.archive), "an archive's name has up to 64 letters, digits, '.', '_' and '-'");
    check_path(step.source);
    check_path(step.target);
    const std::filesystem::path source = std::filesystem::path(step.source).lexically_normal();
    require(source.is_relative() && *source.begin() != "..", "the source must be a path inside the archive");
    if (!step.owner.empty()) check_user(step.owner);
    require(step.mode.size() <= 5 && step.mode.find_first_not_of("01234567") == std::string::npos,
            "the mode must be in octal, such as 0755");
  }

  void operator()(const EnvStep& step) {
    for (const auto& [name, value] : step.variables) {
      require(is_variable_name(name), fmt::format("{:.100} is not the name of a variable", name));
      require(value.find('\0') == std::string::npos, "a variable contains NUL");
      variable_bytes_ += name.size() + value.size() + 1;
    }
    require(variable_bytes_ <= kMostVariableBytes, "a build's variables may have 32 KiB in all");
  }

  void operator()(const FolderStep& step) const { check_path(step.path); }
  void operator()(const UserStep& step) const { check_user(step.name); }

 private:
  void check_text(const std::string& text, std::size_t most_bytes, std::string_view what) const {
    require(text.size() <= most_bytes, fmt::format("{} may have {} KiB", what, most_bytes / kKiB));
    require(text.find('\0') == std::string::npos, fmt::format("{} contains NUL", what));
  }

  void check_path(const std::string& path) const {
    require(!path.empty(), "a path is empty");
    check_text(path, kMostStepPathBytes, "a path");
  }

  void check_user(std::string_view user) const {
    const std::size_t colon = user.find(':');
    require(is_plain_name(user.substr(0, colon)) && !user.starts_with('-') && !user.starts_with('.') &&
                (colon == std::string_view::npos || is_plain_name(user.substr(colon + 1))),
            "a user is NAME or NAME:GROUP, each of letters, digits, '.', '_' and '-'");
  }

  std::size_t variable_bytes_ = 0;
};

}  // namespace

std::set<std::string> BuildPlan::archives() const {
  std::set<std::string> names;
  for (const BuildStep& step : steps) {
    if (const auto* copy = std::get_if<CopyStep>(&step)) names.insert(copy->archive);
  }
  return names;
}

void check_plan(const BuildPlan& plan) {
  PlanCheck check;
  check.field = "the build";
  check.require(plan.image.empty() != plan.base_template.empty(), "must start from an image or from a template");
  check.require(plan.image.size() <= kMostStepPathBytes, "an image's name may have 1 KiB");
  check.require(plan.steps.size() <= kMostSteps, fmt::format("may have {} steps", kMostSteps));
  if (const auto& keys = plan.aws_keys) {
    const auto is_key = [](const std::string& text) {
      return text.size() <= 256 && std::ranges::all_of(text, [](unsigned char letter) {
               return std::isalnum(letter) != 0 || letter == '/' || letter == '+' || letter == '=';
             });
    };
    check.require(is_key(keys->key_id) && is_key(keys->secret),
                  "an AWS key has only letters, digits, '/', '+' and '='");
    check.require(is_plain_name(keys->region) && keys->region.find('.') == std::string::npos,
                  "an AWS region is a name such as us-east-1");
  }
  check.field = "the start command";
  check.check_script(plan.command.start + plan.command.ready);
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    check.field = fmt::format("step {}", index + 1);
    std::visit(check, plan.steps[index]);
  }
}

TaggedName parse_tagged_name(const std::string& text, const std::vector<std::string>& tags) {
  const std::size_t colon = text.find(':');
  TaggedName tagged{text.substr(0, colon), {tags.begin(), tags.end()}};
  if (colon != std::string::npos) tagged.tags.insert(text.substr(colon + 1));
  if (tagged.tags.empty()) tagged.tags.insert(kUsualTag);
  if (!is_plain_name(tagged.name) || tagged.name.starts_with('.') || !std::ranges::all_of(tagged.tags, is_plain_name))
    throw Refused(RefusalCode::invalid_field, "name: a name or a tag has up to 64 letters, digits, '.', '_' and '-'");
  if (tagged.tags.size() > kMostTags)
    throw Refused(RefusalCode::invalid_field, fmt::format("tags: a build may have {}", kMostTags));
  return tagged;
}

}  // namespace sandfleet
