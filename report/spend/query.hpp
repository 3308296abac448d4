// What a cost report is asked for, the same on the command line and in a URL.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "store/usage_query.hpp"

namespace sandfleet {

// The request as the user wrote it.
struct SpendRequest {
  std::optional<std::string> from;
  std::optional<std::string> to;
  std::optional<std::string> period;
  std::optional<std::string> last;
  std::vector<std::string> group_by;  // Each may be a list with commas.
  std::optional<std::string> timezone;
};

// A fault in a request. The command line and the API each report it under their own name for the parameter.
class InvalidParameter : public std::runtime_error {
 public:
  InvalidParameter(std::string name, const std::string& why) : std::runtime_error(why), name_(std::move(name)) {}

  // The parameter's name, spelled as in SpendRequest.
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  std::string name_;
};

// A request after parsing.
struct SpendQuery {
  UsageQuery usage;
  std::vector<std::string> group_by;  // Such as "day", "tenant" or "label:team".

  // The same range, calendar and tenant, with another grouping.
  [[nodiscard]] SpendQuery regrouped(const std::vector<std::string>& dimensions) const;
};

[[nodiscard]] std::optional<TimeUnit> time_unit_named(std::string_view dimension);

// Throws InvalidParameter. `calendar` is for a request that names no time zone.
[[nodiscard]] SpendQuery parse_spend_request(const SpendRequest& request, const Calendar& calendar, WallTime now,
                                             std::size_t most_groups);

}  // namespace sandfleet
