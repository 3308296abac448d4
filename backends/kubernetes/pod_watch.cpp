#include "backends/kubernetes/pod_watch.hpp"

#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "async/delayed_stop.hpp"
#include "async/sleep.hpp"
#include "backends/kubernetes/pod_spec.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;
using namespace std::chrono_literals;

// The server ends each watch after this time, so a watch that lasts much longer shows a dead connection.
constexpr std::chrono::seconds kWatchTime = 30s;

std::string name_of(const Json& pod) { return pod.at("metadata").at("name"); }

void mark_gone(PodWatch::Expected& pod) {
  pod.is_gone = true;
  if (pod.status.fault.empty()) pod.status.fault = "the pod was deleted";
}

}  // namespace

PodWatch::PodWatch(Executor executor, Clock& clock, ApiServer& api, const std::string& installation)
    : executor_(std::move(executor)),
      clock_(clock),
      api_(api),
      selector_("?labelSelector=" + url_encoded(fmt::format("{}={}", kPodOwnerLabel, installation))) {}

void PodWatch::start() {
  if (!std::exchange(is_following_, true)) spawn(executor_, follow());
}

Task<std::optional<std::string>> PodWatch::await_first_list(std::stop_token stop) {
  start();
  const std::stop_callback on_stop(stop, [this] { changed_.notify(); });
  while (!has_listed_ && !failure_ && !stop.stop_requested()) co_await changed_.wait();
  if (has_listed_) co_return std::nullopt;
  co_return failure_.value_or("the start was cancelled");
}

void PodWatch::forget(const std::string& name, bool may_remain) {
  expected_.erase(name);
  if (!may_remain) return;
  strays_.insert(name);
  if (!std::exchange(is_deleting_, true)) spawn(executor_, delete_strays());
}

void PodWatch::spare(const std::string& name) {
  expected_.erase(name);
  spared_.insert(name);
}

Task<> PodWatch::follow() {
  for (Duration pause{}; !closing_.stop_requested();) {
    const Instant began = clock_.now();
    try {
      if (version_.empty()) co_await list();
      co_await watch();
    } catch (const std::exception& error) {
      if (failure_ != error.what() && !closing_.stop_requested())
        spdlog::warn("cannot follow the pods: {}", error.what());
      failure_ = error.what();
      version_.clear();
      changed_.notify();
    }
    // Back off after any short attempt, including a watch that ended at once without an error.
    pause = clock_.now() - began > 5s ? 0s : std::clamp<Duration>(2 * pause, 100ms, 2s);
    co_await sleep(clock_, pause, closing_.get_token());
  }
  is_following_ = false;
  changed_.notify();
}

Task<> PodWatch::list() {
  std::set<std::string> unseen;
  for (const auto& [name, pod] : expected_) {
    if (pod->is_created) unseen.insert(name);
  }
  std::string page_token;
  do {
    AsyncCall call{.url = selector_ + "&limit=100&continue=" + url_encoded(page_token), .deadline = 15s};
    const HttpReply reply = co_await api_.send_once(std::move(call), closing_.get_token());
    if (reply.status != 200) throw std::runtime_error(ApiServer::cause_of(reply));
    const Json page = Json::parse(reply.body);
    for (const Json& pod : page.at("items")) {
      unseen.erase(name_of(pod));
      note(pod, /*is_gone=*/false);
    }
    version_ = page.at("metadata").at("resourceVersion");
    page_token = page.at("metadata").value("continue", "");
  } while (!page_token.empty());

  for (const std::string& name : unseen) {
    const auto found = expected_.find(name);
    if (found == expected_.end()) continue;
    mark_gone(*found->second);
    found->second->changed();
  }
  if (std::exchange(failure_, std::nullopt)) spdlog::info("following the pods again");
  has_listed_ = true;
  changed_.notify();
}

Task<> PodWatch::watch() {
  std::string unread;
  std::stop_source stop;
  const std::stop_callback on_close(closing_.get_token(), [&stop] { stop.request_stop(); });
  AsyncCall call{.url = fmt::format("{}&watch=1&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                                    selector_, kWatchTime.count(), url_encoded(version_)),
                 .deadline = kWatchTime + 10s};
  call.on_body = [&](std::string_view bytes) {
    unread += bytes;
    for (auto end = unread.find('\n'); end != std::string::npos && !version_.empty(); end = unread.find('\n')) {
      read_event(std::string_view(unread).substr(0, end));
      unread.erase(0, end + 1);
    }
    if (version_.empty()) stop.request_stop();
  };
  try {
    const HttpReply reply = co_await api_.send_once(std::move(call), stop.get_token());
    if (reply.status == 410) version_.clear();
    if (reply.status != 200) throw std::runtime_error(ApiServer::cause_of(reply));
  } catch (const std::runtime_error&) {
    if (!version_.empty()) throw;  // Without a version the watch has only expired, and a new list follows.
  }
}

void PodWatch::read_event(std::string_view line) try {
  const Json event = Json::parse(line);
  const Json& type = event.at("type");
  const Json& object = event.at("object");
  version_ = type == "ERROR" ? "" : object.at("metadata").at("resourceVersion").get<std::string>();
  if (type != "ERROR" && type != "BOOKMARK") note(object, /*is_gone=*/type == "DELETED");
} catch (const Json::exception& error) {
  spdlog::warn("listing the pods anew, after an event that makes no sense: {}", error.what());
  version_.clear();
}

void PodWatch::note(const Json& pod, bool is_gone) {
  const std::string name = name_of(pod);
  if (spared_.contains(name)) return;
  const auto found = expected_.find(name);
  if (found == expected_.end())
    return forget(name, /*may_remain=*/!is_gone && !pod.at("metadata").contains("deletionTimestamp"));
  found->second->status = read_pod_status(pod);
  if (is_gone) mark_gone(*found->second);
  found->second->changed();
}

Task<> PodWatch::delete_strays() {
  const DelayedStop grace(clock_, closing_.get_token(), 2s);
  while (!strays_.empty() && !grace.is_over()) {
    const std::string name = *strays_.begin();
    AsyncCall call{.method = "DELETE", .url = "/" + name};
    try {
      const HttpReply reply = co_await api_.send(std::move(call), grace.token());
      if (reply.status < 300) spdlog::info("deleted the stray pod {}", name);
      if (reply.status >= 300 && reply.status != 404) throw std::runtime_error(ApiServer::cause_of(reply));
    } catch (const std::runtime_error& error) {
      spdlog::warn("cannot delete the stray pod {}: {}", name, error.what());
    }
    strays_.erase(name);
  }
  is_deleting_ = false;
  changed_.notify();
}

Task<> PodWatch::close() {
  closing_.request_stop();
  while (is_following_ || is_deleting_) co_await changed_.wait();
}

}  // namespace sandfleet
