#include "net/async_http.hpp"

#include <curl/curl.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <map>

#include "async/condition.hpp"

namespace sandfleet {
namespace {

using Descriptor = asio::posix::stream_descriptor;

constexpr std::size_t kMostReplyBytes = std::size_t{64} << 20;

// In the multi handle for as long as it lives.
struct Transfer {
  Transfer(CURLM* owner, AsyncCall asked) : multi(owner), call(std::move(asked)) {
    const auto set = [this](CURLoption option, auto value) { curl_easy_setopt(easy, option, value); };
    headers = curl_slist_append(curl_slist_append(nullptr, ("Content-Type: " + call.content_type).c_str()), "Expect:");
    set(CURLOPT_URL, call.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CUSTOMREQUEST, call.method.c_str());
    set(CURLOPT_HTTPHEADER, headers);
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(call.deadline.count() / 1000));
    set(CURLOPT_WRITEFUNCTION, receive);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_PRIVATE, this);
    if (!call.unix_socket.empty()) {
      set(CURLOPT_UNIX_SOCKET_PATH, call.unix_socket.c_str());
      set(CURLOPT_PROXY, "");
    }
    if (call.method == "POST" || call.method == "PUT") {
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.body.size()));
      set(CURLOPT_POSTFIELDS, call.body.data());
    }
    curl_multi_add_handle(multi, easy);
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    curl_multi_remove_handle(multi, easy);
    curl_easy_cleanup(easy);
    curl_slist_free_all(headers);
  }

  static std::size_t receive(char* bytes, std::size_t /*always_one*/, std::size_t size, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    curl_easy_getinfo(self.easy, CURLINFO_RESPONSE_CODE, &self.reply.status);
    if (self.reply.status == 200 && self.call.on_body) {
      self.call.on_body({bytes, size});
    } else {
      self.reply.body.append(bytes, size);
    }
    return self.reply.body.size() > kMostReplyBytes ? 0 : size;
  }

  CURLM* multi;
  AsyncCall call;
  CURL* easy = curl_easy_init();
  curl_slist* headers = nullptr;
  HttpReply reply;
  std::optional<CURLcode> result;
  Condition changed;
};

// A socket that libcurl owns, and what it waits for there.
struct Watched {
  Descriptor socket;
  int wanted = 0;
  int awaited = 0;
};

}  // namespace

class AsyncHttp::Multi {
 public:
  Multi(Executor executor, Clock& clock)
      : executor_(std::move(executor)),
        clock_(clock),
        timer_(clock.make_alarm([this] { act(CURL_SOCKET_TIMEOUT, 0); })) {
    curl_multi_setopt(handle_, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(handle_, CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(handle_, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(handle_, CURLMOPT_TIMERDATA, this);
  }
  Multi(const Multi&) = delete;
  Multi& operator=(const Multi&) = delete;
  ~Multi() { curl_multi_cleanup(handle_); }

  [[nodiscard]] CURLM* handle() const { return handle_; }

 private:
  static int on_timer(CURLM* /*handle*/, long milliseconds, void* context) {
    auto& self = *static_cast<Multi*>(context);
    if (milliseconds >= 0) self.timer_->set(self.clock_.now() + std::chrono::milliseconds(milliseconds));
    return 0;
  }

  static int on_socket(CURL* /*easy*/, curl_socket_t fd, int what, void* context, void* /*unused*/) {
    auto& self = *static_cast<Multi*>(context);
    std::shared_ptr<Watched>& watched = self.sockets_[fd];
    if (!watched) watched = std::make_shared<Watched>(Descriptor(self.executor_, fd));
    watched->wanted = what == CURL_POLL_REMOVE ? 0 : what;
    self.await(watched);
    if (what != CURL_POLL_REMOVE) return 0;
    watched->socket.release();
    self.sockets_.erase(fd);
    return 0;
  }

  void await(const std::shared_ptr<Watched>& watched) {
    for (const int way : {CURL_POLL_IN, CURL_POLL_OUT}) {
      if ((watched->wanted & ~watched->awaited & way) == 0) continue;
      watched->awaited |= way;
      const auto on_ready = [this, watched, way](const boost::system::error_code& /*error*/) {
        watched->awaited &= ~way;
        if ((watched->wanted & way) == 0) return;
        act(watched->socket.native_handle(), way == CURL_POLL_IN ? CURL_CSELECT_IN : CURL_CSELECT_OUT);
        await(watched);
      };
      watched->socket.async_wait(way == CURL_POLL_IN ? Descriptor::wait_read : Descriptor::wait_write, on_ready);
    }
  }

  void act(curl_socket_t fd, int events) {
    int left = 0;
    curl_multi_socket_action(handle_, fd, events, &left);
    while (const CURLMsg* message = curl_multi_info_read(handle_, &left)) {
      Transfer* transfer = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
      transfer->result = message->data.result;
      transfer->changed.notify();
    }
  }

  Executor executor_;
  Clock& clock_;
  std::unique_ptr<Alarm> timer_;
  std::map<curl_socket_t, std::shared_ptr<Watched>> sockets_;
  CURLM* handle_ = curl_multi_init();
};

AsyncHttp::AsyncHttp(const Executor& executor, Clock& clock) : multi_(std::make_unique<Multi>(executor, clock)) {}

AsyncHttp::~AsyncHttp() = default;

Task<HttpReply> AsyncHttp::call(AsyncCall call, std::stop_token stop) {
  Transfer transfer(multi_->handle(), std::move(call));
  const std::stop_callback on_stop(stop, [&transfer] { transfer.changed.notify(); });
  while (!transfer.result && !stop.stop_requested()) co_await transfer.changed.wait();
  const CURLcode result = transfer.result.value_or(CURLE_ABORTED_BY_CALLBACK);
  if (result != CURLE_OK) throw TransportError(curl_easy_strerror(result));
  curl_easy_getinfo(transfer.easy, CURLINFO_RESPONSE_CODE, &transfer.reply.status);
  co_return std::move(transfer.reply);
}

}  // namespace sandfleet
