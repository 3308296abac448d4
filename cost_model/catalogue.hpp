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

struct Origin {
  std::string source = "assumed";
  std::string date;  // As exact as is known. Empty for what was not looked up.
};

struct Quote {
  double value = 0;
  Origin origin;
};

inline constexpr double kNoLimit = std::numeric_limits<double>::infinity();

// The limits on sandboxes, vCPUs and memory are on all that an account runs at once.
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

  // For a weighted mean.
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

struct CloudPrice {
  std::string name;
  Quote usd_per_vcpu_second;
  Quote usd_per_gib_second;
  Duration billing_increment = std::chrono::seconds(1);
  Origin billing_increment_origin;
  Quote vcpu_step{1};
  Quote min_vcpus;        // On sale even if it is less than a step.
  Quote memory_step_gib;  // 0 if any size is sold.
  Quote min_memory_gib;
  Quote cold_start_s{1};
  Quote create_window_s{1};
  std::vector<CloudPlan> plans;
  std::string default_plan;
  std::vector<CloudImage> images;
  SandboxSize usual_image_size;  // The least that is expected of an image that is not listed.

  // The smallest size on sale that holds the one asked for.
  [[nodiscard]] SandboxSize size_sold(SandboxSize wanted) const;

  // Null if the image is not listed.
  [[nodiscard]] const CloudImage* find_image(std::string_view image) const;

  // What the provider bills for a run with those limits: the size of its image, if that has memory enough, and else
  // the size that an image for the run must have. With no image, it is the size sold.
  [[nodiscard]] SandboxSize size_billed(SandboxSize limits, std::string_view image) const;

  // The price of a second of exactly that size.
  [[nodiscard]] double rate_of(SandboxSize billed) const;

  // Both give the price of the size sold.
  [[nodiscard]] double usd_per_second(SandboxSize wanted) const;
  [[nodiscard]] double usd_per_second(double vcpus, std::int64_t memory_bytes) const;
};

struct HostOffer {
  std::string name;
  Quote vcpus;
  Quote memory_gib;
  Quote usd_per_hour;
  Quote upfront_usd;
  Quote term_months{36};  // Over which the upfront price is spread.
};

// The first cloud and the first host are the defaults.
struct Catalogue {
  std::vector<CloudPrice> clouds;
  std::vector<HostOffer> hosts;
  std::map<std::string, std::map<std::string, std::string>> images;  // By template, and then by provider.

  // Empty if the template has none there. An unknown template is taken to have one that is not listed.
  [[nodiscard]] std::string image_of(const std::string& template_name, const CloudPrice& cloud) const;
};

[[nodiscard]] Catalogue built_in_catalogue();

}  // namespace sandfleet
