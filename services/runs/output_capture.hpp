#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/process.hpp"

namespace sandfleet {

// Keeps a run's two streams within one allowance: the first half of it as the output comes, and the rest from the end.
// Text is never divided inside a UTF-8 character. Each run, command reply or cell makes its own.
class OutputCapture {
 public:
  struct Ending {
    std::int64_t offset = 0;   // The bytes that `add` returned.
    std::int64_t dropped = 0;  // The bytes between those and `tail`.
    std::string tail;
  };

  OutputCapture(std::size_t allowance, bool is_text) : allowance_(allowance), is_text_(is_text) {}

  // Returns what can be passed on at once.
  [[nodiscard]] std::string add(OutputStream stream, std::string_view bytes);

  // Indexed by OutputStream.
  [[nodiscard]] std::array<Ending, 2> finish();

 private:
  struct Kept {
    std::size_t written = 0;
    std::size_t passed_on = 0;
    std::string partial_character;
    std::string tail;  // It is trimmed in batches, so it may begin with more than can be kept.
  };

  [[nodiscard]] std::size_t passed_on() const { return streams_[0].passed_on + streams_[1].passed_on; }
  void keep_in_tail(Kept& kept, std::string_view bytes) const;

  std::size_t allowance_;
  bool is_text_;
  bool is_head_full_ = false;
  std::array<Kept, 2> streams_;
};

}  // namespace sandfleet
