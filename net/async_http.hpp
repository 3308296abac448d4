#pragma once

#include <memory>
#include <stop_token>
#include <vector>

#include "async/clock.hpp"
#include "async/task.hpp"
#include "net/http_client.hpp"

namespace sandfleet {

// PEM files, for a server with an authority of its own. The other two are for one that checks its clients.
struct TlsFiles {
  std::string authority;
  std::string certificate;
  std::string key;
};

struct FormPart {
  std::string name;
  std::string_view bytes;
  std::string file_name;  // Empty for a plain field.
};

struct AsyncCall {
  std::string method = "GET";
  std::string url;
  std::string unix_socket;  // To connect to, in place of the URL's host.
  std::string body;
  std::string content_type = "application/json";
  std::vector<FormPart> form;  // In place of a body.
  std::vector<std::string> headers;
  std::optional<TlsFiles> tls;
  // libcurl sends a request again if a connection that it had used before closes without a reply.
  bool may_be_repeated = true;
  std::size_t most_reply_bytes = std::size_t{64} << 20;
  bool cuts_long_reply = false;  // In place of failing. Its body is then somewhat longer than that.
  Duration deadline = std::chrono::seconds(60);
  // A call that has had no reply by then goes on, but its connection may be dead, so later calls use new ones.
  Duration reply_expected_within = std::chrono::seconds(5);
  // Gets the body of a 200 reply as it comes, in place of `HttpReply::body`. It may not throw.
  std::function<void(std::string_view)> on_body;
};

// Percent-encoded, as a path's segment or a parameter's value.
[[nodiscard]] std::string url_encoded(std::string_view text);

// libcurl on the event loop. No call may be under way when it is dropped.
//
// Connections are kept and used again. One can die without a sign, as when a NAT or a proxy forgets it, and libcurl
// would go on using it. So when a call meets silence, all kept connections are set aside, and close with their last
// call.
class AsyncHttp {
 public:
  AsyncHttp(const Executor& executor, Clock& clock);
  ~AsyncHttp();

  // Throws TransportError, also on `stop`.
  [[nodiscard]] Task<HttpReply> call(AsyncCall call, std::stop_token stop);

 private:
  class Multi;

  Executor executor_;
  Clock& clock_;
  std::shared_ptr<Multi> multi_;  // Owns the connections for new calls. Each call shares the one that it began with.
};

}  // namespace sandfleet
