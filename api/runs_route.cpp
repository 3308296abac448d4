#include "api/runs_route.hpp"

#include "api/problem.hpp"
#include "api/run_reply.hpp"
#include "api/run_request.hpp"

namespace sandfleet {
namespace {

// JSON beyond this size is read and written off the event loop, where it would hold up other runs.
constexpr std::size_t kLargeJsonBytes = 32 * kKiB;

Task<> do_json_work(std::function<void()> job, std::size_t bytes, Workers& workers) {
  if (bytes > kLargeJsonBytes) {
    co_await workers.run(std::move(job));
  } else {
    job();
  }
}

Task<OrRefusal<RunCall>> read_call(std::string body, Workers& workers) {
  OrRefusal<RunCall> call;
  std::function<void()> parse = [&] { call = parse_run_call(body); };
  co_await do_json_work(std::move(parse), body.size(), workers);
  co_return call;
}

Task<std::string> write_reply(const RunResult& result, std::array<std::string, 2> output, bool is_text,
                              Workers& workers) {
  std::size_t bytes = output[0].size() + output[1].size();
  for (const OutputFile& file : result.files) bytes += file.content ? file.content->size() : 0;
  std::string reply;
  std::function<void()> write = [&] { reply = run_reply_json(result, std::move(output), is_text); };
  co_await do_json_work(std::move(write), bytes, workers);
  co_return reply;
}

}  // namespace

Task<HttpResponse> post_run(HttpExchange& exchange, RunService& runs, Metrics& metrics, Workers& workers) {
  OrRefusal<RunCall> call = co_await read_call(exchange.take_body(), workers);
  if (!call) {
    metrics.count(call.error());
    co_return problem(call.error());
  }
  const bool wants_events = call->stream || exchange.header("Accept").find(kEventStream) != std::string_view::npos;
  const bool is_text = call->request.is_output_text;
  const std::string template_name = call->request.template_name;
  call->request.payer.tenant = "admin";  // The one key is the admin's.

  std::array<std::string, 2> output;
  bool has_streamed = false;
  OutputSink sink = [&](OutputStream stream, std::string bytes) {
    if (wants_events) {
      exchange.stream(kEventStream, output_event(stream, std::move(bytes), is_text));
      has_streamed = true;
    } else {
      output[static_cast<std::size_t>(stream)] += bytes;
    }
  };
  const OrRefusal<RunResult> result =
      co_await runs.run(std::move(call->request), std::move(sink), exchange.cancellation());

  if (!result) {
    metrics.count(result.error());
    HttpResponse refusal = problem(result.error());
    if (has_streamed) refusal.body = server_sent_event("error", refusal.body);
    co_return refusal;
  }
  metrics.count(template_name, *result);
  std::string reply = co_await write_reply(*result, std::move(output), is_text, workers);
  if (wants_events) co_return HttpResponse{.content_type = kEventStream, .body = server_sent_event("result", reply)};
  co_return HttpResponse{.body = std::move(reply)};
}

}  // namespace sandfleet
