#include "cost_model/catalogue.hpp"

#include <algorithm>
#include <cmath>

#include "core/bytes.hpp"

namespace sandfleet {
namespace {

double round_up(double value, double step) {
  constexpr double kSlack = 1e-6;  // 0.9 / 0.3 is a little over 3, and a trace's sizes have 7 digits.
  return step > 0 ? std::ceil(value / step * (1 - kSlack)) * step : value;
}

CloudPrice e2b() {
  const Origin rates{"e2b.dev/docs/faq/calculate-sandbox-price", "2026"};
  const Origin billing{"e2b.dev/docs/billing", "2026"};
  const Origin rate_limits{"e2b.dev/docs/sandbox/rate-limits", "2026"};
  const Origin add_on{"third-party reports of E2B's add-ons", "2026"};
  const Origin interpreter{"github.com/e2b-dev/code-interpreter template/build_prod.py", "2026"};
  const auto pro = [&](const char* name, double usd, double sandboxes, const Origin& origin) {
    return CloudPlan{.name = name,
                     .usd_per_month = {usd, origin},
                     .max_sandboxes = {sandboxes, origin},
                     .max_creates = {5, rate_limits},
                     .max_lifetime_s = {86'400, billing}};
  };
  const CloudPlan hobby{.name = "hobby",
                        .usd_per_month = {0, billing},
                        .max_sandboxes = {20, billing},
                        .max_creates = {1, rate_limits},
                        .max_lifetime_s = {3600, billing}};
  return {.name = "e2b",
          .usd_per_vcpu_second = {0.000014, rates},
          .usd_per_gib_second = {0.0000045, rates},
          .billing_increment_origin = billing,
          .vcpu_step = {2},
          .min_vcpus = {1},
          .min_memory_gib = {0.5},
          .create_window_s = {1, rate_limits},
          .plans = {hobby, pro("pro", 150, 100, billing), pro("pro-600", 650, 600, add_on),
                    pro("pro-1100", 1150, 1100, add_on)},
          .default_plan = "pro",
          .images = {{"base", {2, rates}, {0.5, rates}}, {"code-interpreter-v1", {2, interpreter}, {2, interpreter}}},
          .usual_image_size = {2, 0.5}};
}

CloudPrice daytona() {
  const Origin rates{"github.com/computesdk/benchmarks pricing.json", "2026-03"};
  const Origin limits{"daytona.io/docs/en/limits", "2026"};
  const auto tier = [&](const char* name, double vcpus, double memory_gib, double creates) {
    return CloudPlan{.name = name,
                     .usd_per_month = {0, rates},
                     .max_vcpus = {vcpus, limits},
                     .max_memory_gib = {memory_gib, limits},
                     .max_creates = {creates, limits}};
  };
  const auto snapshot = [](const std::string& name, double vcpus, double memory_gib) {
    const Origin snapshots{"daytona.io/docs/en/snapshots", "2026"};
    return CloudImage{"snapshot:" + name, {vcpus, snapshots}, {memory_gib, snapshots}};
  };
  return {
      .name = "daytona",
      .usd_per_vcpu_second = {0.000014, rates},
      .usd_per_gib_second = {0.0000045, rates},
      .billing_increment_origin = rates,
      .memory_step_gib = {1},
      .create_window_s = {60, limits},
      .plans = {tier("tier-1", 10, 10, 300), tier("tier-2", 100, 200, 400), tier("tier-3", 250, 500, 500),
                tier("tier-4", 500, 1000, 600)},
      .default_plan = "tier-2",
      .images = {snapshot("daytona-small", 1, 1), snapshot("daytona-medium", 2, 4), snapshot("daytona-large", 4, 8)}};
}

HostType aws(const char* name, double vcpus, double memory_gib, double usd_per_hour) {
  const Origin listing{"third-party lists of AWS on-demand prices", "2026"};
  return {name, {vcpus, listing}, {memory_gib, listing}, {usd_per_hour, listing}};
}

}  // namespace

SandboxSize CloudPrice::size_sold(SandboxSize wanted) const {
  return {wanted.vcpus <= min_vcpus.value ? min_vcpus.value : round_up(wanted.vcpus, vcpu_step.value),
          round_up(std::max(wanted.memory_gib, min_memory_gib.value), memory_step_gib.value)};
}

const CloudImage* CloudPrice::find_image(std::string_view image) const {
  const auto found = std::ranges::find(images, image, &CloudImage::name);
  return found == images.end() ? nullptr : &*found;
}

SandboxSize CloudPrice::size_billed(SandboxSize limits, std::string_view image) const {
  if (image.empty()) return size_sold(limits);
  SandboxSize least = usual_image_size;
  if (const CloudImage* listed = find_image(image)) {
    least = {listed->vcpus.value, listed->memory_gib.value};
    if (least.memory_gib >= limits.memory_gib) return least;
  }
  return size_sold({std::max(least.vcpus, limits.vcpus), std::max(least.memory_gib, limits.memory_gib)});
}

double CloudPrice::rate_of(SandboxSize billed) const {
  return (billed.vcpus * usd_per_vcpu_second.value) + (billed.memory_gib * usd_per_gib_second.value);
}

double CloudPrice::usd_per_second(SandboxSize wanted) const { return rate_of(size_sold(wanted)); }

double CloudPrice::usd_per_second(double vcpus, std::int64_t memory_bytes) const {
  return usd_per_second({vcpus, static_cast<double>(memory_bytes) / kGiB});
}

std::string Catalogue::image_of(const std::string& template_name, const CloudPrice& cloud) const {
  const auto of_template = images.find(template_name);
  if (of_template == images.end()) return "unknown";  // No such image is listed, so it has the usual size.
  const auto image = of_template->second.find(cloud.name);
  return image == of_template->second.end() ? "" : image->second;
}

Catalogue built_in_catalogue() {
  return {.clouds = {e2b(), daytona()},
          .hosts = {aws("m6i.4xlarge", 16, 64, 0.768), aws("m7i.2xlarge", 8, 32, 0.4032),
                    aws("c7i.2xlarge", 8, 16, 0.357), aws("c7i.xlarge", 4, 8, 0.1785)}};
}

}  // namespace sandfleet
