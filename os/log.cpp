#include "os/log.hpp"

#include <spdlog/pattern_formatter.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "core/json_text.hpp"
#include "os/log_format.hpp"

namespace sandfleet {
namespace {

// The logger whose messages are already JSON objects. It is registered only when the log format is JSON.
constexpr const char* kEventLogger = "events";

// Formats the members of a JSON log line that follow the time and the level.
class Members final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& line, const std::tm& /*time*/, spdlog::memory_buf_t& out) override {
    const std::string payload(line.payload.begin(), line.payload.end());
    const std::string object = line.logger_name == kEventLogger ? payload : to_text({{"message", payload}});
    out.append(std::string_view(object).substr(1, object.size() - 2));
  }

  [[nodiscard]] std::unique_ptr<custom_flag_formatter> clone() const override { return std::make_unique<Members>(); }
};

}  // namespace

void use_log_format(LogFormat format) {
  if (format == LogFormat::text || (format == LogFormat::automatic && ::isatty(STDERR_FILENO) != 0)) {
    return spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v");
  }
  spdlog::register_logger(spdlog::default_logger()->clone(kEventLogger));
  auto formatter = std::make_unique<spdlog::pattern_formatter>(spdlog::pattern_time_type::utc);
  formatter->add_flag<Members>('*').set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%*})");
  spdlog::set_formatter(std::move(formatter));
}

void log_event(spdlog::level::level_enum level, std::string_view message, const nlohmann::ordered_json& fields) {
  if (const auto events = spdlog::get(kEventLogger)) {
    nlohmann::ordered_json object{{"message", message}};
    object.update(fields);
    return events->log(level, to_text(object));
  }
  std::string line(message);
  for (const auto& [name, value] : fields.items()) line += fmt::format(" {}={}", name, to_text(value));
  spdlog::log(level, line);
}

}  // namespace sandfleet
