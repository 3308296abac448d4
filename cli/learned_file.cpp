#include "cli/learned_file.hpp"

#include <spdlog/spdlog.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "os/files.hpp"

namespace sandfleet {

LearnedByTemplate LearnedFile::read() const try {
  if (!std::filesystem::exists(path_)) return {};
  return nlohmann::json::parse(read_file(path_)).at("local").get<LearnedByTemplate>();
} catch (const std::exception& error) {
  spdlog::warn("the pools learn their traffic anew, as {} cannot be read: {}", path_, error.what());
  return {};
}

Task<> LearnedFile::write(LearnedByTemplate learned) {
  if (learned.empty()) co_return;
  std::function<void()> job = [&] { replace_file(path_, nlohmann::json{{"local", learned}}.dump()); };
  try {
    co_await writer_.run(std::move(job));
  } catch (const std::exception& error) {
    spdlog::warn("cannot save what the pools have learned: {}", error.what());
  }
}

}  // namespace sandfleet
