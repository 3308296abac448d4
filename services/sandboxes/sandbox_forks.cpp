// The part of SandboxService that forks a sandbox: it takes a snapshot that is not stored, and starts from that.
#include "os/random.hpp"
#include "services/sandboxes/sandbox_service.hpp"

namespace sandfleet {
namespace {

// The creations of one fork, which go on side by side. The first failure cancels the others.
struct Creations {
  std::vector<std::shared_ptr<LongLivedSandbox>> sandboxes;
  std::exception_ptr failure;
  std::stop_source cancel;
  int under_way = 0;
  Condition ended;
};

Task<> collect(Task<std::shared_ptr<LongLivedSandbox>> creating, Creations& all) {
  try {
    std::shared_ptr<LongLivedSandbox> sandbox = co_await std::move(creating);
    all.sandboxes.push_back(std::move(sandbox));
  } catch (const std::exception&) {
    if (!all.failure) all.failure = std::current_exception();
    all.cancel.request_stop();
  }
  --all.under_way;
  all.ended.notify();
}

}  // namespace

KeptMemory least_restored(const std::vector<std::shared_ptr<LongLivedSandbox>>& forks) {
  return std::ranges::min(forks, {}, [](const auto& fork) { return fork->restored().bytes; })->restored();
}

Task<std::vector<std::shared_ptr<LongLivedSandbox>>> SandboxService::fork(std::shared_ptr<LongLivedSandbox> source,
                                                                          ForkRequest request, std::stop_token cancel) {
  SandboxOptions options = source->options();
  options.idempotency_key.clear();
  options.time_to_live = request.time_to_live.value_or(std::min(options.time_to_live, settings_.longest_life));
  if (!request.labels.empty()) options.payer.labels = std::move(request.labels);
  check_time_to_live(options.time_to_live);

  SnapshotOrder order{new_snapshot_id(daemon_name_), request.memory, /*is_durable=*/false};
  SnapshotStart from{.memory = request.memory};
  from.snapshot = co_await source->snapshot(std::move(order));

  Creations all{.under_way = request.count};
  const std::stop_callback on_cancel(cancel, [&all] { all.cancel.request_stop(); });
  for (int each = 0; each < request.count; ++each) {
    if (!request.key_prefix.empty()) options.idempotency_key = request.key_prefix + random_hex(20);
    spawn(with_.executor, collect(create_anew(options, all.cancel.get_token(), from), all));
  }
  while (all.under_way > 0) co_await all.ended.wait();
  if (!all.failure) {
    std::ranges::sort(all.sandboxes, {}, [](const auto& sandbox) { return sandbox->identity().number; });
    co_return std::move(all.sandboxes);
  }
  for (const std::shared_ptr<LongLivedSandbox>& sandbox : all.sandboxes) sandbox->end(EndReason::deleted);
  std::rethrow_exception(all.failure);
}

}  // namespace sandfleet
