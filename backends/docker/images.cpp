#include "backends/docker/images.hpp"

#include <spdlog/spdlog.h>

namespace sandfleet {
namespace {

using Json = nlohmann::json;

// Reads a pull's JSON progress lines, logs one now and then, and keeps any error.
class PullProgress {
 public:
  PullProgress(Clock& clock, std::string image) : clock_(clock), image_(std::move(image)) {}

  [[nodiscard]] const std::string& error() const { return error_; }

  void feed(std::string_view bytes) {
    unread_ += bytes;
    for (auto end = unread_.find('\n'); end != std::string::npos; end = unread_.find('\n')) {
      const Json line = Json::parse(unread_.substr(0, end), nullptr, /*allow_exceptions=*/false);
      unread_.erase(0, end + 1);
      if (line.contains("error")) error_ = line["error"].dump();
      if (clock_.now() < next_) continue;
      next_ = clock_.now() + std::chrono::seconds(3);
      spdlog::info("pulling {}: {}", image_, line.contains("progress") ? line["progress"].dump() : line.dump());
    }
  }

 private:
  Clock& clock_;
  std::string image_;
  std::string unread_;
  std::string error_;
  Instant next_;
};

}  // namespace

Task<std::vector<std::string>> Images::require(std::string image, std::stop_token stop) {
  const std::string path = "/images/" + url_encoded(image) + "/json";
  HttpReply known = co_await engine_.send("GET", path);
  if (known.status != 200) {
    if (pulling_.insert(image).second) spawn(engine_.executor(), pull(image));
    const Instant until = engine_.clock().now() + engine_.settings().pull_patience;
    const auto alarm = engine_.clock().after(engine_.settings().pull_patience, [this] { changed_.notify(); });
    const std::stop_callback on_stop(stop, [this] { changed_.notify(); });
    while (pulling_.contains(image) && engine_.clock().now() < until && !stop.stop_requested())
      co_await changed_.wait();
    if (pulling_.contains(image)) throw std::runtime_error(image + " is being pulled");
    known = co_await engine_.send("GET", path);
  }
  if (known.status != 200) throw std::runtime_error(fmt::format("cannot pull {}: {}", image, failures_[image]));
  std::vector<std::string> volumes;
  const Json declared = Json::parse(known.body).value("/Config/Volumes"_json_pointer, Json());
  for (const auto& volume : declared.items()) volumes.push_back(volume.key());
  co_return volumes;
}

Task<> Images::pull(std::string image) {
  // Without a tag, the engine would pull every tag of the image.
  const bool has_tag = image.find_first_of(":@", image.rfind('/') + 1) != std::string::npos;
  PullProgress progress(engine_.clock(), image);
  AsyncCall call{.method = "POST",
                 .url = "/images/create?fromImage=" + url_encoded(has_tag ? image : image + ":latest"),
                 .deadline = std::chrono::hours(1),
                 .on_body = [&progress](std::string_view bytes) { progress.feed(bytes); }};
  try {
    const HttpReply reply = co_await engine_.send(std::move(call), closing_.get_token());
    failures_[image] = progress.error() + reply.body;
  } catch (const std::exception& error) {
    failures_[image] = error.what();
  }
  pulling_.erase(image);
  changed_.notify();
}

Task<> Images::close() {
  closing_.request_stop();
  while (!pulling_.empty()) co_await changed_.wait();
}

}  // namespace sandfleet
