#include "worker/holdings.hpp"

#include "worker/disks/space.hpp"

namespace sandfleet {

Holdings::Holdings(Executor event_loop, Clock& time_source, std::string other_folder)
    : executor(std::move(event_loop)), clock(time_source), saved(std::move(other_folder)), journal(clock, "usage") {}

void Holdings::add(SandboxId id, Entry entry) {
  if (!sandboxes_.emplace(id, std::move(entry)).second) throw std::runtime_error("the sandbox's id is in use");
  journal.note_begin(id);
}

Task<> Holdings::remove(SandboxId id) {
  const auto found = sandboxes_.find(id);
  if (found == sandboxes_.end()) co_return;
  const auto [removal, is_first] = removals_.try_emplace(id);
  if (!is_first) co_return co_await removal->second.wait();
  co_await found->second.sandbox->remove();
  if (found->second.sandbox->has_unsaved_files()) unsaved.hold(found->second.sandbox);
  journal.note_end(id);
  watches.note_handled(id);
  sandboxes_.erase(found);
  removals_.extract(id).mapped().notify();
}

Task<> Holdings::remove_all(std::function<bool(const HostedSandbox&)> is_chosen) {
  std::vector<SandboxId> chosen;
  for (const auto& [id, entry] : sandboxes_) {
    if (is_chosen(*entry.sandbox)) spawn(executor, remove(chosen.emplace_back(id)));
  }
  for (const SandboxId id : chosen) co_await remove(id);
}

void Holdings::remove_at_end(SandboxId id) { spawn(executor, await_end_and_remove(id, sandboxes_.at(id).sandbox)); }

Task<> Holdings::await_end_and_remove(SandboxId id, std::shared_ptr<HostedSandbox> sandbox) {
  co_await sandbox->await_end();
  if (!sandbox->is_being_removed()) co_await remove(id);
}

std::pair<std::shared_ptr<Base>, std::int64_t> Holdings::start_base(const Template& spec, BaseEvents events) {
  if (!machine) throw std::runtime_error("the worker has not been prepared");
  ++live_bases_;
  events.gone = [this, gone = std::move(events.gone)] {
    --live_bases_;
    changed_.notify();
    gone();
  };
  const std::int64_t number = ++started_bases_;
  return {std::make_shared<Base>(*machine, spec, std::to_string(number), std::move(events)), number};
}

Task<> Holdings::remove_holder_of(std::string name) {
  std::function<bool(const HostedSandbox&)> has_them = [&name](const HostedSandbox& each) {
    return each.name() == name;
  };
  if (!name.empty()) co_await remove_all(std::move(has_them));
}

Task<> Holdings::prepare_to_restore(std::string name) {
  co_await remove_holder_of(name);
  co_await unsaved.save_now(name);
}

std::set<std::string> Holdings::names_with_files() const {
  std::set<std::string> names = saved.names();
  for (const auto& [name, sandbox] : unsaved.by_name()) names.insert(name);
  return names;
}

Task<bool> Holdings::has_files(std::string name) {
  co_await remove_holder_of(name);
  co_return unsaved.by_name().contains(name) || saved.has(name);
}

AtExit Holdings::begin_file_job() {
  ++file_jobs_;
  return AtExit([this] {
    --file_jobs_;
    changed_.notify();
  });
}

Task<> Holdings::discard_files(std::string name) {
  for (const auto& [id, entry] : sandboxes_) {
    if (entry.sandbox->name() == name) entry.sandbox->skip_saving();
  }
  const AtExit done = begin_file_job();
  co_await remove_holder_of(name);
  co_await unsaved.discard(name);
  if (!name.empty()) co_await volumes.end_file_servers(name);
  std::function<void()> job = [&] { volumes.discard(name); };
  co_await files_thread_.run(std::move(job));
}

void Holdings::try_checkpoints(const HostedSandbox& sandbox) {
  if (machine && sandbox.has_root() && !sandbox.is_being_removed()) trial_.begin(*machine, saved, sandbox.base());
}

Task<std::string> Holdings::why_no_checkpoints(std::shared_ptr<HostedSandbox> sandbox) {
  if (!sandbox->has_root()) co_return "the sandbox has no writable root";
  if (sandbox->has_volumes()) co_return "the sandbox has volumes, whose files may change while its processes are saved";
  try_checkpoints(*sandbox);
  co_return co_await trial_.await_obstacle();
}

Task<KeptMemory> Holdings::snapshot(std::string name, SnapshotOrder order) {
  if (saved.has_own(order.name)) throw std::runtime_error("the snapshot's name is in use");
  const AtExit done = begin_file_job();
  const auto holder = std::ranges::find_if(sandboxes_, [&](const auto& each) {
    return each.second.sandbox->name() == name && !each.second.sandbox->is_being_removed();
  });
  if (holder != sandboxes_.end() && !name.empty()) {
    const std::shared_ptr<HostedSandbox> sandbox = holder->second.sandbox;
    std::string obstacle;
    if (order.memory != MemoryWish::no) obstacle = co_await why_no_checkpoints(sandbox);
    co_return co_await sandbox->snapshot(std::move(order), std::move(obstacle));
  }
  co_await prepare_to_restore(name);
  KeptMemory memory;
  std::function<void()> job = [&] { memory = saved.snapshot(name, order); };
  co_await files_thread_.run(std::move(job));
  co_return memory;
}

Task<std::vector<std::int64_t>> Holdings::measure_files(std::vector<std::string> names) {
  const AtExit done = begin_file_job();
  std::vector<std::int64_t> sizes;
  std::function<void()> job = [&] { sizes = saved.measure(names); };
  co_await files_thread_.run(std::move(job));
  co_return sizes;
}

Task<> Holdings::create_volume(std::string name, std::int64_t bytes, int files) {
  const AtExit done = begin_file_job();
  std::function<void()> job = [&] { volumes.create(name, bytes, files); };
  co_await files_thread_.run(std::move(job));
}

// The daemon measures a volume for as long as it is in use, so this is also where a failed one is noticed.
Task<std::int64_t> Holdings::measure_volume(std::string name) {
  const AtExit done = begin_file_job();
  std::int64_t bytes = 0;
  if (machine) co_await volumes.remount_if_failed(*machine, name);
  std::function<void()> job = [&] { bytes = space_at(volumes.folder_of(name)).used; };
  co_await files_thread_.run(std::move(job));
  co_return bytes;
}

Task<> Holdings::await_jobs() {
  while (file_jobs_ > 0) co_await changed_.wait();
  for (const auto& [id, entry] : std::map(sandboxes_)) co_await entry.sandbox->await_free();
}

Task<> Holdings::remove_everything() {
  std::function<bool(const HostedSandbox&)> every = [](const HostedSandbox& /*sandbox*/) { return true; };
  co_await remove_all(std::move(every));
  while (live_bases_ + file_jobs_ > 0) co_await changed_.wait();
}

}  // namespace sandfleet
