#include "services/builds/step_scripts.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "core/paths.hpp"
#include "services/builds/step_variables.hpp"
#include "services/sandboxes/scripts.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

// Empty if the user is given by a number.
std::string user_name_in(const std::string& user) {
  const std::string name = user.substr(0, user.find(':'));
  return name.find_first_not_of("0123456789") == std::string::npos ? "" : name;
}

std::string usual_home_of(const std::string& user) {
  const std::string name = user_name_in(user);
  if (name.empty()) return "/";
  return name == "root" ? "/root" : "/home/" + name;
}

// Writes one script after another, and follows the user, the folder and the variables from step to step.
class ScriptWriter {
 public:
  ScriptWriter(const std::string& user, const std::string& work_folder)
      : steps_{.user = user, .work_folder = work_folder}, is_folder_chosen_(work_folder != usual_home_of(user)) {
    variables_.set_user(user_name_in(user), usual_home_of(user));
  }

  void add_for_root(std::string title, const std::string& lines) {
    add(std::move(title), "root", fmt::format(". {}/{}\n{}", kStepsFolder, kFunctionsFile, lines));
  }

  void operator()(const RunStep& step) {
    add("RUN " + step.script, step.user.empty() ? steps_.user : step.user,
        fmt::format("{}cd {}\nexec {}", steps_.exports, shell_word(steps_.work_folder), in_clients_shell(step.script)));
  }

  void operator()(const CopyStep& step) {
    add_for_root(fmt::format("COPY {} {}", step.source, step.target),
                 fmt::format("copy_from_archive {}/{} {} {} {} {}", kStepsFolder, file_of_archive(step.archive),
                             shell_word(normal_path(step.source)), shell_word(absolute(step.target).string()),
                             shell_word(step.owner.empty() ? steps_.user : step.owner), shell_word(step.mode)));
  }

  // The log gets no values, as they may be secrets.
  void operator()(const EnvStep& step) {
    std::string title = "ENV";
    for (const auto& [name, value] : step.variables) {
      title += ' ' + name;
      steps_.variables.insert(name);
      steps_.exports += variables_.set(name, value);
    }
    add(std::move(title), steps_.user, steps_.exports);
  }

  void operator()(const FolderStep& step) {
    steps_.work_folder = normal_path(absolute(step.path));
    is_folder_chosen_ = true;
    add_for_root("WORKDIR " + step.path, line_that_makes_folder());
  }

  void operator()(const UserStep& step) {
    steps_.user = step.name;
    if (!is_folder_chosen_) steps_.work_folder = usual_home_of(step.name);
    const std::string name = user_name_in(step.name);
    variables_.set_user(name, usual_home_of(step.name));
    add_for_root("USER " + step.name,
                 (name.empty() ? "" : "add_user " + shell_word(name) + '\n') + line_that_makes_folder());
  }

  StepScripts finish(bool is_image) {
    std::string lines = is_image ? "finish_image\n" : "";
    if (is_image || steps_.variables.contains("PATH")) lines += steps_.exports + "finish_system";
    add_for_root("Finishing", lines);
    return std::move(steps_);
  }

 private:
  void add(std::string title, std::string user, const std::string& lines) {
    steps_.scripts.push_back({std::move(title), std::move(user), "set -e\n" + lines + '\n'});
  }

  [[nodiscard]] fs::path absolute(const std::string& written) const {
    const std::optional<std::string> replaced = variables_.replaced(written);
    fs::path path = fs::path(steps_.work_folder) / replaced.value_or("");
    if (replaced && path.native().size() <= kMostStepPathBytes) return path;
    throw Refused(
        RefusalCode::invalid_field,
        fmt::format("step {}: the path {:.100} has a variable that no step has set to a plain value, or ends up "
                    "longer than 1 KiB",
                    steps_.scripts.size(), written));
  }

  [[nodiscard]] std::string line_that_makes_folder() const {
    return fmt::format("make_folder {} {}", shell_word(steps_.work_folder), shell_word(steps_.user));
  }

  StepScripts steps_;
  StepVariables variables_;
  bool is_folder_chosen_;  // Otherwise the folder is the user's home, and changes with the user.
};

}  // namespace

StepScripts write_scripts(const BuildPlan& plan, const std::string& user, const std::string& work_folder) {
  const bool is_image = !plan.image.empty();
  ScriptWriter writer(user, work_folder);
  writer.add_for_root("FROM " + plan.image + plan.base_template, is_image ? "prepare_image" : "");
  for (const BuildStep& step : plan.steps) std::visit(writer, step);
  return writer.finish(is_image);
}

// The users have been checked, and all other text of the tenant's is in the scripts.
std::string dockerfile_of(const std::string& image, const StepScripts& steps) {
  std::string text = fmt::format("FROM {}\nWORKDIR /\n", image);
  for (std::size_t number = 0; number < steps.scripts.size(); ++number) {
    text += fmt::format("USER {0}\nRUN --mount=type=bind,target={1} [\"/bin/sh\", \"{1}/{2}\"]\n",
                        steps.scripts[number].user, kStepsFolder, number);
  }
  return text;
}

}  // namespace sandfleet
