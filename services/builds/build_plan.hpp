// What a tenant asks for when it builds a template.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "services/sandboxes/sandbox_record.hpp"

namespace sandfleet {

inline constexpr std::size_t kMostStepPathBytes = 1024;

struct RunStep {
  std::string script;
  std::string user;  // Empty for the present one.
};

struct CopyStep {
  std::string archive;  // The name under which a tar file is uploaded.
  std::string source;   // A file or a folder in the archive.
  std::string target;
  std::string owner;  // Empty for the present user.
  std::string mode;   // In octal. If empty, the files keep theirs.
};

struct EnvStep {
  std::vector<std::pair<std::string, std::string>> variables;  // A value may have $NAME or ${NAME}.
};

struct FolderStep {
  std::string path;
};

struct UserStep {
  std::string name;
};

using BuildStep = std::variant<RunStep, CopyStep, EnvStep, FolderStep, UserStep>;

// What Amazon's registry exchanges for a login.
struct AwsKeys {
  std::string key_id;
  std::string secret;
  std::string region;
};

struct BuildPlan {
  // A build starts from one of these two.
  std::string image;
  std::string base_template;

  std::string registry_user;
  std::string registry_password;
  std::optional<AwsKeys> aws_keys;  // In place of the two above.
  std::vector<BuildStep> steps;
  StartCommand command;

  [[nodiscard]] std::set<std::string> archives() const;
};

// Throws Refused for a plan that is malformed or too large, and names the step.
void check_plan(const BuildPlan& plan);

// A template's name with one or more tags.
struct TaggedName {
  std::string name;
  std::set<std::string> tags;
};

// Reads NAME or NAME:TAG, and adds `tags`. A name that has none gets kUsualTag. Throws Refused.
[[nodiscard]] TaggedName parse_tagged_name(const std::string& text, const std::vector<std::string>& tags = {});

}  // namespace sandfleet
