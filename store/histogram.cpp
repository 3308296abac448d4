#include "store/histogram.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace sandfleet {
namespace {

constexpr int kPrecisionBits = 5;
constexpr int kPerDoubling = 1 << kPrecisionBits;

// Up to 63 microseconds each value has a bucket of its own.
constexpr int bucket_of(Duration value) {
  const auto micros = static_cast<std::uint64_t>(std::max(value, Duration(0)).count());
  const int shift = std::max(0, static_cast<int>(std::bit_width(micros)) - kPrecisionBits - 1);
  return (shift * kPerDoubling) + static_cast<int>(micros >> shift);
}

Duration width_of(int bucket) { return Duration(std::int64_t{1} << std::max(0, (bucket / kPerDoubling) - 1)); }

Duration middle_of(int bucket) {
  const int steps = bucket < kPerDoubling ? bucket : kPerDoubling + (bucket % kPerDoubling);
  return (width_of(bucket) * steps) + (width_of(bucket) / 2);
}

void put_varint(std::string& bytes, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
  bytes.push_back(static_cast<char>(value));
}

std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 56 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  throw std::runtime_error("a histogram is damaged");
}

}  // namespace

std::int64_t& Histogram::count_of(int bucket) {
  if (counts_.empty()) first_bucket_ = bucket;
  if (bucket < first_bucket_) {
    counts_.insert(counts_.begin(), first_bucket_ - bucket, 0);
    first_bucket_ = bucket;
  }
  const std::size_t index = bucket - first_bucket_;
  if (index >= counts_.size()) counts_.resize(index + 1);
  return counts_[index];
}

void Histogram::add(Duration value) { ++count_of(bucket_of(value)); }

void Histogram::add(const Histogram& other, int sign) {
  int bucket = other.first_bucket_;
  for (const std::int64_t count : other.counts_) count_of(bucket++) += sign * count;
}

void Histogram::add_encoded(std::string_view bytes) {
  for (std::uint64_t bucket = 0; !bytes.empty();) {
    bucket += take_varint(bytes);
    if (std::cmp_greater(bucket, bucket_of(Duration::max()))) throw std::runtime_error("a histogram is damaged");
    count_of(static_cast<int>(bucket)) += static_cast<std::int64_t>(take_varint(bytes));
  }
}

// Two varints for each bucket that is not empty: its distance from the last such bucket, and its count.
std::string Histogram::encode() const {
  std::string bytes;
  int previous = 0;
  for (int index = 0; index < std::ssize(counts_); ++index) {
    if (counts_[index] == 0) continue;
    put_varint(bytes, first_bucket_ + index - previous);
    put_varint(bytes, counts_[index]);
    previous = first_bucket_ + index;
  }
  return bytes;
}

std::optional<Duration> Histogram::percentile(int percent) const {
  const std::int64_t total = std::reduce(counts_.begin(), counts_.end());
  auto rank = std::max<std::int64_t>(1, ((total * percent) + 99) / 100);
  for (int index = 0; index < std::ssize(counts_); ++index) {
    rank -= counts_[index];
    if (rank <= 0) return middle_of(first_bucket_ + index);
  }
  return std::nullopt;
}

Duration Histogram::rounding_up(Duration increment) const {
  Duration added{};
  for (int index = 0; index < std::ssize(counts_); ++index) {
    const int bucket = first_bucket_ + index;
    // A bucket that is wider than the increment does not tell the remainder, so assume half of an increment.
    const Duration each =
        width_of(bucket) > increment ? increment / 2 : (increment - middle_of(bucket) % increment) % increment;
    added += each * counts_[index];
  }
  return added;
}

}  // namespace sandfleet
