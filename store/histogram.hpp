#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/time.hpp"

namespace sandfleet {

// A histogram of durations, with 32 buckets to each doubling. Unlike percentiles, histograms can be added up, and a
// percentile read from one is within 1.6%. The buckets and the encoding are part of the ledger's format.
class Histogram {
 public:
  void add(Duration value);

  // With a `sign` of -1, takes out what was added before.
  void add(const Histogram& other, int sign = 1);
  void add_encoded(std::string_view bytes);

  [[nodiscard]] std::string encode() const;

  // The least value that `percent` of all values are at or below. Nothing if the histogram is empty.
  [[nodiscard]] std::optional<Duration> percentile(int percent) const;

  // What rounding each value up to a multiple of `increment` would add.
  [[nodiscard]] Duration rounding_up(Duration increment) const;

 private:
  std::int64_t& count_of(int bucket);

  int first_bucket_ = 0;
  std::vector<std::int64_t> counts_;
};

}  // namespace sandfleet
