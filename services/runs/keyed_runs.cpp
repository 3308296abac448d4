#include "services/runs/keyed_runs.hpp"

#include <fmt/format.h>

#include "core/digest.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostBytes = 64 * kMiB;
constexpr std::size_t kBytesBesideOutput = kKiB;

std::string digest(std::string_view bytes) { return sha256(bytes).substr(0, 32); }

std::size_t size_of(const FinishedRun& run) {
  std::size_t bytes = kBytesBesideOutput + run.output[0].capacity() + run.output[1].capacity();
  for (const OutputFile& file : run.result.files)
    bytes += kBytesBesideOutput + (file.content ? file.content->size() : 0);
  return bytes;
}

}  // namespace

RunKey KeyedRuns::hash(std::string_view tenant, std::string_view key, std::string_view body) {
  return {digest(fmt::format("{}\n{}", tenant, key)), digest(body)};
}

Task<std::optional<KeyedRuns::Earlier>> KeyedRuns::claim(RunKey key, std::string run_id) {
  forget_oldest();
  std::optional<KeyedRun> recorded;
  std::function<void()> look_up = [&] { recorded = reader_.find(key.hash); };
  if (!in_memory_.contains(key.hash)) co_await reading_.run(std::move(look_up));

  // Another request may have claimed it meanwhile.
  if (const auto found = in_memory_.find(key.hash); found != in_memory_.end()) co_return found->second;
  if (recorded && recorded->status.empty()) recorded->status = name_of(RunStatus::sandbox_lost);
  if (recorded) co_return Earlier{std::move(*recorded)};
  in_memory_[key.hash].run = {std::move(key.request_hash), std::move(run_id), kRunning};
  co_return std::nullopt;
}

void KeyedRuns::finish(const RunKey& key, std::shared_ptr<const FinishedRun> finished) {
  bytes_ += finished_.emplace_back(key.hash, clock_.now(), size_of(*finished)).bytes;
  Earlier& entry = in_memory_.at(key.hash);
  entry.run.status = name_of(finished->result.status);
  entry.finished = std::move(finished);
  forget_oldest();
}

void KeyedRuns::forget_oldest() {
  while (!finished_.empty() && (bytes_ > kMostBytes || clock_.now() - finished_.front().since > kRunKeyLife)) {
    bytes_ -= finished_.front().bytes;
    in_memory_.erase(finished_.front().key_hash);
    finished_.pop_front();
  }
}

}  // namespace sandfleet
