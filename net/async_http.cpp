#include "net/async_http.hpp"

#include <curl/curl.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <map>

#include "async/condition.hpp"
#include "os/keep_alive.hpp"

namespace sandfleet {
namespace {

using Descriptor = asio::posix::stream_descriptor;

constexpr long kKeptConnections = 256;

// One call's easy handle, which is in the multi handle from the transfer's construction to its destruction.
struct Transfer {
  Transfer(CURLM* owner, AsyncCall asked) : multi(owner), call(std::move(asked)) {
    const bool has_body = call.method == "POST" || call.method == "PUT" || !call.body.empty();
    const auto gives_type = [](const std::string& header) { return boost::istarts_with(header, "Content-Type:"); };
    if (has_body && call.form.empty() && std::ranges::none_of(call.headers, gives_type))
      call.headers.push_back("Content-Type: " + call.content_type);
    if (!call.connection.sends_expect) call.headers.emplace_back("Expect:");
    for (const std::string& header : call.headers) headers = curl_slist_append(headers, header.c_str());
    set(CURLOPT_URL, call.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CUSTOMREQUEST, call.method.c_str());
    set(CURLOPT_HTTPHEADER, headers);
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(call.deadline.count() / 1000));
    set(CURLOPT_WRITEFUNCTION, receive);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_PRIVATE, this);
    set(CURLOPT_PREREQFUNCTION, before_sending);
    set(CURLOPT_PREREQDATA, this);
    set_connection_options();
    if (!call.form.empty()) {
      set(CURLOPT_MIMEPOST, make_form());
    } else if (has_body) {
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
    curl_mime_free(form);
  }

  void set(CURLoption option, auto value) const { curl_easy_setopt(easy, option, value); }

  void set_connection_options() const {
    const ConnectionOptions& options = call.connection;
    set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(options.connect_timeout.count() / 1000));
    if (call.unix_socket.empty() && options.probes_peer) set(CURLOPT_SOCKOPTFUNCTION, set_up_socket);
    if (!call.unix_socket.empty()) set(CURLOPT_UNIX_SOCKET_PATH, call.unix_socket.c_str());
    if (options.hosts_without_proxy) {
      set(CURLOPT_NOPROXY, options.hosts_without_proxy->c_str());
    } else if (call.url.starts_with("http:") || call.tls) {
      set(CURLOPT_PROXY, "");
    }
    if (options.authority_file) set(CURLOPT_CAINFO, options.authority_file->c_str());
    if (call.tls) {
      set(CURLOPT_CAINFO, call.tls->authority.c_str());
      set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
      // With HTTP/2 all calls would share one connection, and fail together.
      set(CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
    }
    if (call.tls && !call.tls->certificate.empty()) {
      set(CURLOPT_SSLCERT, call.tls->certificate.c_str());
      set(CURLOPT_SSLKEY, call.tls->key.c_str());
    }
  }

  curl_mime* make_form() {
    form = curl_mime_init(easy);
    for (const auto& [name, bytes, file_name] : call.form) {
      curl_mimepart* part = curl_mime_addpart(form);
      curl_mime_name(part, name.c_str());
      curl_mime_data(part, bytes.data(), bytes.size());
      if (!file_name.empty()) curl_mime_filename(part, file_name.c_str());
    }
    return form;
  }

  void read_head() {
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &reply.status);
    for (curl_header* header = nullptr; (header = curl_easy_nextheader(easy, CURLH_HEADER, -1, header)) != nullptr;) {
      reply.headers[boost::to_lower_copy(std::string(header->name))] = header->value;
    }
  }

  [[nodiscard]] bool has_reply_begun() const {
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    return status != 0;
  }

  static int set_up_socket(void* /*context*/, curl_socket_t socket, curlsocktype /*purpose*/) {
    keep_alive(socket);
    return CURL_SOCKOPT_OK;
  }

  static int before_sending(void* context, char* /*peer*/, char* /*own*/, int /*peer_port*/, int /*own_port*/) {
    auto& self = *static_cast<Transfer*>(context);
    const bool is_repeat = std::exchange(self.was_sent, true);
    return is_repeat && !self.call.may_be_repeated ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
  }

  static std::size_t receive(char* bytes, std::size_t /*always_one*/, std::size_t size, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    curl_easy_getinfo(self.easy, CURLINFO_RESPONSE_CODE, &self.reply.status);
    if (self.reply.status == 200 && self.call.on_body) {
      self.call.on_body({bytes, size});
    } else {
      self.reply.body.append(bytes, size);
    }
    return self.reply.body.size() > self.call.most_reply_bytes ? 0 : size;
  }

  CURLM* multi;
  AsyncCall call;
  CURL* easy = curl_easy_init();
  curl_slist* headers = nullptr;
  curl_mime* form = nullptr;
  bool was_sent = false;
  HttpReply reply;
  std::optional<CURLcode> result;
  Condition changed;
};

// A socket that libcurl owns.
struct Watched {
  Descriptor socket;
  int wanted = 0;   // The CURL_POLL_ events that libcurl wants to hear of.
  int awaited = 0;  // The events for which an Asio wait is pending.
};

}  // namespace

std::string url_encoded(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, text.empty() ? "" : text.data(), static_cast<int>(text.size())), curl_free);
  return encoded.get();
}

// libcurl's multi handle, which owns the connections, driven by the event loop's sockets and timers.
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
    curl_multi_setopt(handle_, CURLMOPT_MAXCONNECTS, kKeptConnections);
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

AsyncHttp::AsyncHttp(const Executor& executor, Clock& clock) : executor_(executor), clock_(clock) {}

AsyncHttp::~AsyncHttp() = default;

Task<HttpReply> AsyncHttp::call(AsyncCall call, std::stop_token stop) {
  if (!multi_) multi_ = std::make_shared<Multi>(executor_, clock_);
  const std::shared_ptr<Multi> multi = multi_;
  const auto stop_reusing_connections = [this, &multi] {
    if (multi_ == multi) multi_.reset();
  };
  Transfer transfer(multi->handle(), std::move(call));
  const auto silence = clock_.after(transfer.call.reply_expected_within, [&] {
    if (transfer.was_sent && !transfer.has_reply_begun()) stop_reusing_connections();
  });
  const std::stop_callback on_stop(stop, [&transfer] { transfer.changed.notify(); });
  while (!transfer.result && !stop.stop_requested()) co_await transfer.changed.wait();
  if (!transfer.result) throw TransportError("the call was cancelled", transfer.was_sent);
  if (transfer.was_sent && *transfer.result == CURLE_OPERATION_TIMEDOUT) stop_reusing_connections();
  const CURLcode result = *transfer.result == CURLE_ABORTED_BY_CALLBACK ? CURLE_GOT_NOTHING : *transfer.result;
  const bool is_cut = result == CURLE_WRITE_ERROR && transfer.call.cuts_long_reply;
  if (result != CURLE_OK && !is_cut) throw TransportError(curl_easy_strerror(result), transfer.was_sent);
  transfer.read_head();
  co_return std::move(transfer.reply);
}

}  // namespace sandfleet
