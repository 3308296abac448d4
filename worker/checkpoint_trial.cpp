#include "worker/checkpoint_trial.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include "guest/frame.hpp"

namespace sandfleet {
namespace {

// Sends a `keep` frame, which any supervisor answers at once, and waits for that answer.
void expect_answer(int channel, FrameDecoder& decoder, std::uint32_t stream) {
  constexpr int kPatienceMs = 30'000;
  std::string bytes;
  append_frame(bytes, {FrameType::keep, stream, PayloadWriter().number(0).text("").text("").bytes()});
  ::send(channel, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  for (;;) {
    while (const std::optional<Frame> frame = decoder.next()) {
      if (frame->stream == stream) return;
    }
    pollfd readable{.fd = channel, .events = POLLIN};
    bytes.resize(kDataChunkBytes);
    const ssize_t size =
        TEMP_FAILURE_RETRY(::poll(&readable, 1, kPatienceMs)) > 0 ? ::recv(channel, bytes.data(), bytes.size(), 0) : 0;
    if (size <= 0) throw CheckpointFailure("its supervisor does not answer");
    decoder.feed(std::string_view(bytes).substr(0, size));
  }
}

}  // namespace

void CheckpointTrial::begin(Machine& machine, SavedSandboxes& saved, std::shared_ptr<Base> base) {
  if (machine.criu.empty()) obstacle_ = fmt::format("this host has no CRIU: {}", kHowToGetCriu);
  if (machine.criu.empty() || is_conclusive_ || std::exchange(is_running_, true)) return;
  spawn(machine.executor, run(machine, std::make_shared<HostedSandbox>(machine, saved, std::move(base), "trial")));
}

Task<> CheckpointTrial::run(Machine& machine, std::shared_ptr<HostedSandbox> sandbox) {
  UniqueFd channel;
  FrameDecoder decoder;
  std::uint32_t stream = 0;
  const std::function<void()> ask = [&] { expect_answer(channel.get(), decoder, ++stream); };
  try {
    SandboxSource template_alone;
    channel = co_await sandbox->start(std::move(template_alone));
    co_await machine.criu_threads.run(ask);
    co_await sandbox->checkpoint();
    co_await sandbox->wake();
    co_await machine.criu_threads.run(ask);
    obstacle_.clear();
    is_conclusive_ = true;
  } catch (const CheckpointFailure& failure) {
    obstacle_ = fmt::format("{} does not work on this host ({}). It must be 4.2 or later: {}", machine.criu,
                            failure.what(), kHowToGetCriu);
    is_conclusive_ = true;
  } catch (const std::exception& error) {
    obstacle_ = fmt::format("CRIU could not be tried: {}", error.what());
  }
  if (!obstacle_.empty()) spdlog::warn("processes cannot be saved, as {}", obstacle_);
  co_await sandbox->remove();
  is_running_ = false;
  finished_.notify();
}

Task<std::string> CheckpointTrial::await_obstacle() {
  while (is_running_) co_await finished_.wait();
  co_return obstacle_;
}

}  // namespace sandfleet
