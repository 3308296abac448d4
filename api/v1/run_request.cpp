#include "api/v1/run_request.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "api/common/fields.hpp"
#include "core/json_text.hpp"

namespace sandfleet {
namespace {

using PlainJson = nlohmann::json;

constexpr std::size_t kMaxFiles = 1000;
constexpr std::size_t kMaxOutputFiles = 100;
constexpr std::size_t kMaxPathBytes = 1024;
constexpr std::size_t kMaxTemplateNameBytes = 65'536;  // Bounded, as the event loop copies the name.

std::string take_path(PlainJson& value, std::string_view field) {
  const std::string text = take_text(value, field);
  require_at_most(text.size(), kMaxPathBytes, field, "bytes");
  require(text.find('\0') == std::string::npos, field, "may not contain NUL");
  const auto path = std::filesystem::path(text).lexically_normal();
  require(path.has_filename() && path != ".", field, "must name a file");
  require(path.is_relative() && *path.begin() != "..", field, "must be relative, and stay inside the working folder");
  return path;
}

InputFile take_file(PlainJson& value, const std::string& at) {
  auto& fields = fields_of(value, at);
  InputFile file;
  for (auto& [name, entry] : fields) {
    const std::string field = fmt::format("{}.{}", at, name);
    if (name == "path") {
      file.path = take_path(entry, field);
    } else if (name == "content") {
      file.content = take_text(entry, field);
    } else if (name == "content_base64") {
      file.content = take_base64(entry, field);
    } else if (name == "executable") {
      file.executable = take_flag(entry, field);
    } else {
      throw InvalidField(field, "unknown field");
    }
  }
  require(fields.contains("path"), at + ".path", "is required");
  require(fields.contains("content") != fields.contains("content_base64"), at,
          "needs either content or content_base64");
  return file;
}

std::vector<InputFile> take_files(PlainJson& value) {
  require(value.is_array(), "files", "must be a list");
  require_at_most(value.size(), kMaxFiles, "files", "entries");
  std::vector<InputFile> files;
  std::set<std::string> paths;
  for (PlainJson& entry : value) {
    const std::string at = fmt::format("files[{}]", files.size());
    files.push_back(take_file(entry, at));
    require(paths.insert(files.back().path).second, at + ".path", "is given twice");
  }
  return files;
}

std::vector<std::string> take_output_files(PlainJson& value) {
  require(value.is_array(), "output_files", "must be a list");
  require_at_most(value.size(), kMaxOutputFiles, "output_files", "entries");
  std::vector<std::string> paths;
  for (PlainJson& entry : value) paths.push_back(take_path(entry, fmt::format("output_files[{}]", paths.size())));
  return paths;
}

void take_field(RunCall& call, std::string_view name, PlainJson& value) {
  RunRequest& request = call.request;
  if (name == "template") {
    request.template_name = take_text(value, name);
    require_at_most(request.template_name.size(), kMaxTemplateNameBytes, name, "bytes");
  } else if (name == "code") {
    request.code = take_text(value, name);
  } else if (name == "stdin") {
    request.input = take_text(value, name);
  } else if (name == "stdin_base64") {
    request.input = take_base64(value, name);
  } else if (name == "env") {
    request.env = take_environment(value, name, /*is_for_started_runtime=*/true);
  } else if (name == "timeout_s") {
    request.timeout = take_seconds(value, name);
  } else if (name == "max_wait_s") {
    request.longest_wait = value == 0 ? Duration(0) : take_seconds(value, name);
  } else if (name == "files") {
    request.files = take_files(value);
  } else if (name == "output_files") {
    request.output_files = take_output_files(value);
  } else if (name == "output_encoding") {
    require(value == "text" || value == "base64", name, R"(must be "text" or "base64")");
    request.is_output_text = value == "text";
  } else if (name == "stream") {
    call.stream = take_flag(value, name);
  } else if (name == "labels") {
    request.payer.labels = take_labels(value, name);
  } else {
    throw InvalidField(name, "unknown field");
  }
}

}  // namespace

OrRefusal<RunCall> parse_run_call(std::string_view body) {
  auto json = parse_json(body);
  if (!json) return tl::make_unexpected(std::move(json.error()));
  try {
    auto& fields = fields_of(*json, "the body");
    RunCall call;
    call.request.size_bytes = std::ssize(body);
    for (auto& [name, value] : fields) take_field(call, name, value);
    for (const char* name : {"template", "code"}) require(fields.contains(name), name, "is required");
    require(!fields.contains("stdin") || !fields.contains("stdin_base64"), "stdin_base64", "cannot go with stdin");
    return call;
  } catch (const InvalidField& error) {
    return refuse(RefusalCode::invalid_field, error.what());
  }
}

}  // namespace sandfleet
