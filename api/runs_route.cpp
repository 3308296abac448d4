#include "api/runs_route.hpp"

#include <fmt/core.h>

#include "api/problem.hpp"
#include "api/run_reply.hpp"
#include "api/run_request.hpp"
#include "scheduler/run.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostKeyBytes = 255;

Task<OrRefusal<RunCall>> read_call(HttpExchange& exchange, std::string tenant, Workers& workers) {
  const std::string body = exchange.take_body();
  const std::string key(exchange.header("Idempotency-Key"));
  if (key.size() > kMostKeyBytes)
    co_return refuse(RefusalCode::invalid_field, "Idempotency-Key: has more than 255 bytes");
  OrRefusal<RunCall> call;
  std::function<void()> parse = [&] {
    call = parse_run_call(body);
    if (!call) return;
    call->request.payer.tenant = tenant;
    if (!key.empty()) call->request.key = KeyedRuns::hash(call->request.payer.tenant, key, body);
  };
  co_await workers.run_if_large(body.size(), std::move(parse));
  co_return call;
}

Task<std::string> write_reply(const RunResult& result, std::array<std::string, 2> output, bool is_text,
                              Workers& workers) {
  std::size_t bytes = output[0].size() + output[1].size();
  for (const OutputFile& file : result.files) bytes += file.content ? file.content->size() : 0;
  std::string reply;
  std::function<void()> write = [&] { reply = run_reply_json(result, std::move(output), is_text); };
  co_await workers.run_if_large(bytes, std::move(write));
  co_return reply;
}

// One request's reply: in parts as the output comes, or whole.
class Replier {
 public:
  Replier(Call& call, const RunCall& asked)
      : call_(call), is_streamed_(wants_events(call.exchange, asked.stream)), is_text_(asked.request.is_output_text) {}

  void add(OutputStream stream, std::string bytes) {
    if (is_streamed_) {
      call_.exchange.stream(kEventStream, output_event(stream, std::move(bytes), is_text_));
    } else {
      output_.at(static_cast<std::size_t>(stream)) += bytes;
    }
  }

  Task<HttpResponse> conclude(const RunResult& result) {
    std::string reply = co_await write_reply(result, std::move(output_), is_text_, call_.api.json_workers);
    if (is_streamed_) co_return HttpResponse{.content_type = kEventStream, .body = server_sent_event("result", reply)};
    co_return HttpResponse{.body = std::move(reply)};
  }

  // Not thrown: under overload most requests are refused, and throwing each would take the CPU from the runs.
  [[nodiscard]] HttpResponse decline(const Refusal& refusal) const { return problem_for(call_.exchange, refusal); }

  Task<HttpResponse> replay(const FinishedRun& run) {
    std::string events;
    for (std::size_t stream = 0; is_streamed_ && stream < run.output.size(); ++stream) {
      if (!run.output.at(stream).empty())
        events += output_event(static_cast<OutputStream>(stream), run.output.at(stream), is_text_);
    }
    if (!is_streamed_) output_ = run.output;
    HttpResponse response = co_await conclude(run.result);
    response.body.insert(0, events);
    co_return response;
  }

 private:
  Call& call_;
  bool is_streamed_;
  bool is_text_;
  std::array<std::string, 2> output_;
};

Task<HttpResponse> repeat(KeyedRuns::Earlier earlier, const RunKey& key, Replier& replier) {
  const auto& [request_hash, id, status] = earlier.run;
  const std::map<std::string, std::string> members{{"run_id", id}, {"run_status", status}};
  if (request_hash != key.request_hash) {
    co_return problem({RefusalCode::key_reused, fmt::format("the Idempotency-Key came with another body, for {}", id)},
                      members);
  }
  if (status == KeyedRuns::kRunning) {
    co_return problem({RefusalCode::already_run, fmt::format("the run {} has this key, and is running", id), 1},
                      members);
  }
  if (!earlier.finished) {
    co_return problem(
        {RefusalCode::already_run, fmt::format("the run {} ended as {}, and its output is no longer kept", id, status)},
        members);
  }
  HttpResponse response = co_await replier.replay(*earlier.finished);
  response.headers.emplace_back("Idempotent-Replayed", "true");
  co_return response;
}

Task<OrRefusal<RunResult>> run_counted(ApiParts& api, RunRequest request, OutputSink sink, std::stop_token cancel) {
  const std::string template_name = request.template_name;
  OrRefusal<RunResult> result = co_await api.runs.run(std::move(request), std::move(sink), std::move(cancel));
  if (result) api.count(template_name, *result);
  if (!result) api.metrics.count(result.error());
  co_return result;
}

// It goes on when its client leaves, so that the client's next try can have the result.
Task<HttpResponse> run_once(ApiParts& api, RunRequest request, Replier& replier) {
  const RunKey key = request.key;
  request.id = api.runs.new_id();
  std::optional<KeyedRuns::Earlier> earlier = co_await api.keyed_runs.claim(key, request.id);
  if (earlier) co_return co_await repeat(std::move(*earlier), key, replier);

  const auto finished = std::make_shared<FinishedRun>();
  OutputSink sink = [&](OutputStream stream, std::string bytes) {
    finished->output.at(static_cast<std::size_t>(stream)) += bytes;
    replier.add(stream, std::move(bytes));
  };
  OrRefusal<RunResult> result = co_await run_counted(api, std::move(request), std::move(sink), api.giving_up);
  if (!result) {
    api.keyed_runs.withdraw(key);
    co_return replier.decline(result.error());
  }
  finished->result = std::move(*result);
  api.keyed_runs.finish(key, finished);
  co_return co_await replier.conclude(finished->result);
}

}  // namespace

Task<HttpResponse> post_run(Call& call) {
  call.count_request();
  OrRefusal<RunCall> asked = co_await read_call(call.exchange, call.caller.tenant, call.api.json_workers);
  if (!asked) {
    call.api.metrics.count(asked.error());
    co_return problem(asked.error());
  }
  Replier replier(call, *asked);
  if (!asked->request.key.hash.empty()) co_return co_await run_once(call.api, std::move(asked->request), replier);

  OutputSink sink = [&replier](OutputStream stream, std::string bytes) { replier.add(stream, std::move(bytes)); };
  const OrRefusal<RunResult> result =
      co_await run_counted(call.api, std::move(asked->request), std::move(sink), call.exchange.cancellation());
  if (!result) co_return replier.decline(result.error());
  co_return co_await replier.conclude(*result);
}

}  // namespace sandfleet
