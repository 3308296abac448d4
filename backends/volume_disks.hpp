#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/files.hpp"

namespace sandfleet {

// The disks that hold volumes, by the volumes' ids, at the one backend whose sandboxes can mount them. The daemon owns
// this object for its whole life. Its calls throw Refused, with `unsupported` if the host can have no volumes.
class VolumeDisks {
 public:
  virtual ~VolumeDisks() = default;

  [[nodiscard]] virtual std::string_view backend() const = 0;

  // Completes when the empty disk would survive a power cut. `id` is letters and digits, unique for ever.
  [[nodiscard]] virtual Task<> create(std::string id, std::int64_t bytes, int files) = 0;
  // Deletes the disk in the background. Operations on its files that are under way fail.
  virtual void discard(const std::string& id) = 0;

  // The volume's files, with the volume as their root. Keep the result for as long as any operation that it began.
  [[nodiscard]] virtual Task<std::shared_ptr<Files>> open(std::string id) = 0;
  // The bytes that the volume's files and folders take.
  [[nodiscard]] virtual Task<std::int64_t> measure(std::string id) = 0;
};

}  // namespace sandfleet
