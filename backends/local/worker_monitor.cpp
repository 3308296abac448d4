#include "backends/local/worker_monitor.hpp"

#include <boost/asio/this_coro.hpp>

namespace sandfleet {
namespace {

using GrowthListener = std::function<void()>;

// A failure means that the sandbox has ended meanwhile, and gives a reply without fields.
Task<nlohmann::json> fields_if_any(Task<Message> call) {
  Message reply;
  try {
    reply = co_await std::move(call);
  } catch (const WorkerError&) {
    reply = {};
  }
  co_return std::move(reply.fields);
}

Task<> pass_on_growth(Task<nlohmann::json> growth, std::weak_ptr<GrowthListener> listener) {
  const nlohmann::json reply = co_await std::move(growth);
  if (const auto current = listener.lock(); current && reply.value("has_grown", false)) (*current)();
}

class WorkerMonitor final : public UsageMonitor {
 public:
  WorkerMonitor(std::shared_ptr<WorkerConnection> worker, SandboxId id) : worker_(std::move(worker)), id_(id) {}

  Task<double> cpu_demand() override {
    const nlohmann::json reply = co_await ask("cpu_demand");
    co_return reply.value("cores", 0.0);
  }

  Task<std::int64_t> held_bytes() override {
    const nlohmann::json reply = co_await ask("held_bytes");
    co_return reply.value("bytes", std::int64_t{0});
  }

  Task<std::optional<std::int64_t>> watch_memory(std::int64_t growth_bytes, GrowthListener on_growth) override {
    listener_.reset();
    Task<Message> call = worker_->call(worker_request("watch_memory", {{"id", id_}, {"growth_bytes", growth_bytes}}));
    const nlohmann::json reply = co_await fields_if_any(std::move(call));
    if (!reply.contains("bytes")) co_return std::nullopt;
    listener_ = std::make_shared<GrowthListener>(std::move(on_growth));
    const Executor executor = co_await asio::this_coro::executor;
    spawn(executor, pass_on_growth(ask("await_growth"), listener_));
    co_return reply["bytes"].get<std::int64_t>();
  }

  Task<> unwatch_memory() override {
    listener_.reset();
    co_await ask("unwatch_memory");
  }

 private:
  Task<nlohmann::json> ask(const char* op) { return fields_if_any(worker_->call(worker_request(op, {{"id", id_}}))); }

  std::shared_ptr<WorkerConnection> worker_;
  SandboxId id_;
  std::shared_ptr<GrowthListener> listener_;  // Of the present watch.
};

}  // namespace

std::shared_ptr<UsageMonitor> make_worker_monitor(std::shared_ptr<WorkerConnection> worker, SandboxId id) {
  return std::make_shared<WorkerMonitor>(std::move(worker), id);
}

}  // namespace sandfleet
