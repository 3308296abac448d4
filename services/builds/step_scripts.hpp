// Turns a build's steps into shell scripts. They are the same whether buildah runs them on an image, or the daemon in a
// sandbox of a template.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "services/builds/build_plan.hpp"

namespace sandfleet {

// While the scripts run, this folder has each under its number, `step_functions` as kFunctionsFile, and the archives.
inline constexpr const char* kStepsFolder = "/.build";
inline constexpr const char* kFunctionsFile = "functions.sh";
[[nodiscard]] std::string_view step_functions();
[[nodiscard]] inline std::string file_of_archive(const std::string& name) { return name + ".tar"; }

struct StepScript {
  std::string title;  // For the log.
  std::string user;
  std::string text;
};

struct StepScripts {
  // The first prepares the system, and the last finishes it. So a step's script has the step's number, from 1.
  std::vector<StepScript> scripts;

  // As they are after the last step.
  std::string user;
  std::string work_folder;
  std::set<std::string> variables;  // The names of those that the steps set.
  std::string exports;              // The lines that set them.
};

// `user` and `work_folder` are those of the system that the build starts from. Throws Refused.
[[nodiscard]] StepScripts write_scripts(const BuildPlan& plan, const std::string& user, const std::string& work_folder);

// Its context is what kStepsFolder is to have.
[[nodiscard]] std::string dockerfile_of(const std::string& image, const StepScripts& steps);

}  // namespace sandfleet
