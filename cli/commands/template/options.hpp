#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/flags/require.hpp"

namespace sandfleet {

// The flags of `sandfleet template` as given. docs/templates.md and docs/images.md describe them.
struct TemplateOptions {
  std::string action;
  std::string name;
  std::string requirements;
  std::string package_json;
  std::string rootfs;
  std::string image;
  std::string dockerfile;
  std::string context;
  std::vector<std::string> build_arguments;
  std::string target;
  std::vector<std::string> network;
  std::string login;
  std::string authfile;
  std::vector<std::string> insecure_registries;
  std::vector<std::string> preload;
  std::string runtime;
  std::string parent = "workspace";
  std::string data_dir;
  std::string config_file;
};

// The real path of the file that a flag names, or an empty path if the flag was not given.
[[nodiscard]] inline std::filesystem::path existing_file(const std::string& path) {
  if (path.empty()) return {};
  require(std::filesystem::is_regular_file(path), path + " is missing, or not a regular file");
  return std::filesystem::canonical(path);
}

// The same for a file whose whole folder a build can read. A link must not choose another folder for that.
[[nodiscard]] inline std::filesystem::path file_in_its_folder(const std::string& path) {
  std::filesystem::path file = existing_file(path);
  require(
      path.empty() || std::filesystem::equivalent(file.parent_path(), std::filesystem::absolute(path).parent_path()),
      path + " is a link to another folder, which the build could then read. If you trust that, name " + file.string());
  return file;
}

}  // namespace sandfleet
