// The project's one HTTP client, on libcurl. net/blocking_call.hpp lets the command line wait for a call.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "async/clock.hpp"
#include "async/task.hpp"

namespace sandfleet {

// PEM files for a server that has its own certificate authority, which is then the only one trusted.
struct TlsFiles {
  std::string authority;
  std::string certificate;  // With `key`, identifies the client. Empty if the server asks for no certificate.
  std::string key;
};

struct FormPart {
  std::string name;
  std::string_view bytes;
  std::string file_name;  // Empty for a plain field.
};

// How a call reaches its server. The defaults suit the daemon.
struct ConnectionOptions {
  Duration connect_timeout = std::chrono::seconds(5);
  // If set, the environment's proxy is used for every host but these, which are separated by commas. If not, the proxy
  // is used only for https:// URLs without TlsFiles: the daemon's other calls go to servers close by.
  std::optional<std::string> hosts_without_proxy;
  std::optional<std::string> authority_file;  // A PEM file to trust in place of the system's bundle.
  bool probes_peer = true;                    // Whether to use TCP keep-alive: see os/keep_alive.hpp.
  bool sends_expect = false;                  // Whether a large body waits for `100 Continue`.
};

inline constexpr Duration kNoDeadline{};

struct AsyncCall {
  std::string method = "GET";
  std::string url;
  std::string unix_socket;  // If set, the call connects here in place of the URL's host.
  std::string body;
  std::string content_type = "application/json";
  std::vector<FormPart> form;        // Sent as multipart/form-data, in place of `body`.
  std::vector<std::string> headers;  // Each as "Name: value".
  std::optional<TlsFiles> tls;
  // libcurl sends a request again if a reused connection closes without a reply. False makes the call fail instead.
  bool may_be_repeated = true;
  std::size_t most_reply_bytes = std::size_t{64} << 20;
  // Whether a longer reply is cut short, somewhat past `most_reply_bytes`, in place of failing the call.
  bool cuts_long_reply = false;
  Duration deadline = std::chrono::seconds(60);  // For the whole call, or kNoDeadline.
  // A call that has had no reply by then goes on, but its connection may be dead, so later calls use new connections.
  Duration reply_expected_within = std::chrono::seconds(5);
  // Gets the body of a 200 reply as it comes, in place of `HttpReply::body`. It must not throw.
  std::function<void(std::string_view)> on_body;
  ConnectionOptions connection;
};

struct HttpReply {
  long status = 0;
  std::string body;
  std::map<std::string, std::string> headers;  // The names are in lower case.
};

// No reply came, or only a part of the reply.
class TransportError : public std::runtime_error {
 public:
  explicit TransportError(const std::string& cause, bool may_have_arrived = true)
      : std::runtime_error(cause), may_have_arrived_(may_have_arrived) {}

  // False if the request was never sent, so that the server cannot have acted on it.
  [[nodiscard]] bool may_have_arrived() const { return may_have_arrived_; }

 private:
  bool may_have_arrived_;
};

// Percent-encodes `text`, for a path's segment or a parameter's value.
[[nodiscard]] std::string url_encoded(std::string_view text);

// Makes HTTP calls on the event loop. Each part of the program that calls a server owns a client of its own, and must
// keep the client until its last call has completed.
//
// Connections are kept and reused. A kept connection can die without a sign, as when a NAT or a proxy forgets it, and
// libcurl would go on using it. So when a call meets silence, the client stops using all its kept connections. They
// close when the calls that are under way on them have ended.
class AsyncHttp {
 public:
  AsyncHttp(const Executor& executor, Clock& clock);
  ~AsyncHttp();

  // Throws TransportError, also when `stop` cancels the call.
  [[nodiscard]] Task<HttpReply> call(AsyncCall call, std::stop_token stop);

 private:
  class Multi;

  Executor executor_;
  Clock& clock_;
  std::shared_ptr<Multi> multi_;  // Owns the connections for new calls. A call keeps alive the Multi that it began on.
};

}  // namespace sandfleet
