#include "backends/local/snapshot_bases.hpp"

#include <nlohmann/json.hpp>

#include "core/template_json.hpp"

namespace sandfleet {

std::shared_ptr<BaseHandle> SnapshotBases::base_for(Template spec) {
  spec.runtime = Runtime::command;
  spec.preload.clear();
  const std::string key = template_to_json(spec).dump();
  std::erase_if(bases_, [](const auto& each) { return each.second.handle == nullptr; });
  Entry& entry = bases_[key];
  if (!entry.handle || !entry.handle->is_usable()) {
    const auto own_bytes = std::make_shared<std::int64_t>(0);
    entry.handle = maker_.start_base(spec, {.ready =
                                                [this, own_bytes](std::int64_t bytes) {
                                                  *own_bytes = bytes;
                                                  bytes_ += bytes;
                                                },
                                            .gone = [this, own_bytes] { bytes_ -= *own_bytes; }});
  }
  entry.linger = clock_.after(kLinger, [&entry] { entry.handle.reset(); });
  return entry.handle;
}

}  // namespace sandfleet
