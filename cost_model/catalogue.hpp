// List prices and limits in US dollars, each with where and when it was seen. The config file overrides them.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/time.hpp"

namespace sandfleet {

// Where a figure came from.
struct Origin {
  std::string source = "assumed";
  std::string date;  // As exact as is known. Empty for a figure that was not looked up.
};

// A figure with its origin, so that `plan` can cite the source of every assumption.
struct Quote {
  double value = 0;
  Origin origin;
};

inline constexpr double kNoLimit = std::numeric_limits<double>::infinity();

// A provider's subscription plan. The limits on sandboxes, vCPUs and memory are on all that an account runs at once.
struct CloudPlan {
  std::string name;
  Quote usd_per_month;
  Quote max_sandboxes{kNoLimit};
  Quote max_vcpus{kNoLimit};
  Quote max_memory_gib{kNoLimit};
  Quote max_creates{kNoLimit};  // In any `CloudPrice::create_window_s`.
  Quote max_lifetime_s{kNoLimit};
};

struct SandboxSize {
  double vcpus = 0;
  double memory_gib = 0;

  // Adds one term of a weighted mean.
  void add(SandboxSize other, double weight) {
    vcpus += other.vcpus * weight;
    memory_gib += other.memory_gib * weight;
  }
};

// An image whose size is fixed at the provider, whatever a run's limits are.
struct CloudImage {
  std::string name;
  Quote vcpus;
  Quote memory_gib;
};

// One provider's prices, sizes and plans.
struct CloudPrice {
  std::string name;
  Quote usd_per_vcpu_second;
  Quote usd_per_gib_second;
  Duration billing_increment = std::chrono::seconds(1);
  Origin billing_increment_origin;
  Quote vcpu_step{1};
  Quote min_vcpus;        // This size is on sale even if it is less than a step.
  Quote memory_step_gib;  // 0 if any size is sold.
  Quote min_memory_gib;
  Quote cold_start_s{1};
  Quote create_window_s{1};
  std::vector<CloudPlan> plans;
  std::string default_plan;
  std::vector<CloudImage> images;
  SandboxSize usual_image_size;  // The least size assumed for an image that is not listed.

  // The smallest size on sale that holds the one asked for.
  [[nodiscard]] SandboxSize size_sold(SandboxSize wanted) const;

  // Null if the image is not listed.
  [[nodiscard]] const CloudImage* find_image(std::string_view image) const;

  // The size that the provider bills for a run with those limits. That is the image's size, if the image has enough
  // memory, and otherwise the size that an image built for the run would need. With no image it is `size_sold`.
  [[nodiscard]] SandboxSize size_billed(SandboxSize limits, std::string_view image) const;

  // The price of one second at exactly that size.
  [[nodiscard]] double rate_of(SandboxSize billed) const;

  // The price of one second, after rounding up to a size that is on sale.
  [[nodiscard]] double usd_per_second(SandboxSize wanted) const;
  [[nodiscard]] double usd_per_second(double vcpus, std::int64_t memory_bytes) const;
};

// A kind of machine that can be rented or bought, such as an AWS instance type.
struct HostType {
  std::string name;
  Quote vcpus;
  Quote memory_gib;
  Quote usd_per_hour;
  Quote upfront_usd;
  Quote term_months{36};  // The upfront price is spread over this term.
};

// All known providers and hosts. The first of each is the default.
struct Catalogue {
  std::vector<CloudPrice> clouds;
  std::vector<HostType> hosts;
  std::map<std::string, std::map<std::string, std::string>> images;  // By template, and then by provider.

  // The template's image at that provider, or empty if it has none. An unknown template is taken to have an unlisted
  // image.
  [[nodiscard]] std::string image_of(const std::string& template_name, const CloudPrice& cloud) const;
};

[[nodiscard]] Catalogue built_in_catalogue();

}  // namespace sandfleet
