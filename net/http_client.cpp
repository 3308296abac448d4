#include "net/http_client.hpp"

#include <curl/curl.h>

#include <exception>
#include <memory>

#include "os/environment.hpp"

namespace sandfleet {
namespace {

struct Transfer {
  const HttpCall& call;
  CURL* handle;
  HttpReply reply;
  std::exception_ptr fault;  // It must not pass through libcurl's frames.
};

std::size_t receive(char* bytes, std::size_t /*always_one*/, std::size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    curl_easy_getinfo(transfer.handle, CURLINFO_RESPONSE_CODE, &transfer.reply.status);
    if (transfer.reply.status == 200 && transfer.call.on_body) {
      transfer.call.on_body({bytes, size});
    } else {
      transfer.reply.body.append(bytes, size);
    }
    return size;
  } catch (...) {
    transfer.fault = std::current_exception();
    return 0;
  }
}

int check_abort(void* context, curl_off_t /*unused*/, curl_off_t /*unused*/, curl_off_t /*unused*/,
                curl_off_t /*unused*/) {
  const HttpCall& call = static_cast<Transfer*>(context)->call;
  return call.should_abort && call.should_abort() ? 1 : 0;
}

}  // namespace

HttpReply http_call(const HttpCall& call) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  curl_slist* lines = curl_slist_append(nullptr, "Content-Type: application/json");
  for (const std::string& header : call.headers) lines = curl_slist_append(lines, header.c_str());
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(lines, curl_slist_free_all);
  Transfer transfer{call, handle.get()};
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(handle.get(), option, value); };
  set(CURLOPT_URL, call.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_NOPROXY, "localhost,127.0.0.1,::1,0.0.0.0,::");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, 10L);
  set(CURLOPT_TIMEOUT, call.timeout_s);
  set(CURLOPT_WRITEFUNCTION, receive);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_XFERINFOFUNCTION, check_abort);
  set(CURLOPT_XFERINFODATA, &transfer);
  set(CURLOPT_NOPROGRESS, 0L);
  if (const auto authority = environment_variable("SANDFLEET_CA_FILE")) set(CURLOPT_CAINFO, authority->c_str());
  if (!call.bearer_token.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, call.bearer_token.c_str());
  }
  if (call.json_body) {
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.json_body->size()));
    set(CURLOPT_POSTFIELDS, call.json_body->data());
  }
  if (!call.method.empty()) set(CURLOPT_CUSTOMREQUEST, call.method.c_str());

  const CURLcode result = curl_easy_perform(handle.get());
  if (transfer.fault) std::rethrow_exception(transfer.fault);
  if (result != CURLE_OK) throw TransportError(call.url + ": " + curl_easy_strerror(result));
  curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &transfer.reply.status);
  return std::move(transfer.reply);
}

}  // namespace sandfleet
