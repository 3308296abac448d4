#include "api/v1/runs_route.hpp"

#include <fmt/core.h>

#include <boost/asio/this_coro.hpp>
#include <deque>

#include "api/common/event_stream.hpp"
#include "api/common/large_json.hpp"
#include "api/http/problem.hpp"
#include "api/v1/run_reply.hpp"
#include "api/v1/run_request.hpp"
#include "async/condition.hpp"
#include "async/offload.hpp"
#include "services/runs/run_service.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostKeyBytes = 255;

Task<OrRefusal<RunCall>> read_call(HttpExchange& exchange, std::string tenant) {
  std::string body = exchange.take_body();
  const std::string key(exchange.header("Idempotency-Key"));
  if (key.size() > kMostKeyBytes)
    co_return refuse(RefusalCode::invalid_field, "Idempotency-Key: has more than 255 bytes");
  OrRefusal<RunCall> call;
  std::function<void()> parse = [&] {
    const std::string text = std::move(body);  // So that a large body is also freed off the event loop.
    call = parse_run_call(text);
    if (!call) return;
    call->request.payer.tenant = tenant;
    if (!key.empty()) call->request.key = KeyedRuns::hash(tenant, key, text);
  };
  co_await offload(tenant, body.size(), std::move(parse));
  co_return call;
}

// Sends a run's output as events, in order. A run does not wait for its client, so large pieces are written in the
// background, and whatever comes meanwhile is queued behind them.
class OutputEvents : public std::enable_shared_from_this<OutputEvents> {
 public:
  OutputEvents(Executor executor, HttpExchange& exchange, bool is_text)
      : executor_(std::move(executor)), exchange_(&exchange), is_text_(is_text) {}

  void add(OutputStream stream, std::string bytes) {
    if (queued_.empty() && text_weight(bytes) <= kHeaviestInlineJob)
      return exchange_->stream(kEventStream, output_event(stream, std::move(bytes), is_text_));
    queued_.push_back({stream, std::move(bytes)});
    if (queued_.size() == 1) spawn(executor_, send_queued(shared_from_this()));
  }

  Task<> await_sent() {
    while (!queued_.empty()) co_await emptied_.wait();
  }

  // Call this when the request ends. After a fault, some output may still be queued then.
  void detach() { exchange_ = nullptr; }

 private:
  static Task<> send_queued(std::shared_ptr<OutputEvents> self) {
    for (; !self->queued_.empty() && self->exchange_ != nullptr; self->queued_.pop_front()) {
      Output& output = self->queued_.front();
      std::string event;
      std::function<void()> write = [&] {
        event = output_event(output.stream, std::move(output.bytes), self->is_text_);
      };
      // Even a light piece goes to a thread, as any number of them may have been queued.
      const std::size_t weight = kHeaviestInlineJob + output.bytes.size();
      co_await offload(self->exchange_->tenant(), weight, std::move(write));
      if (self->exchange_ != nullptr) self->exchange_->stream(kEventStream, std::move(event));
    }
    self->emptied_.notify();
  }

  Executor executor_;
  HttpExchange* exchange_;
  bool is_text_;
  std::deque<Output> queued_;
  Condition emptied_;
};

// One request's reply: in parts as the output comes, or whole.
class RunReply {
 public:
  RunReply(const Executor& executor, HttpExchange& exchange, const RunCall& asked)
      : exchange_(exchange), is_text_(asked.request.is_output_text) {
    if (wants_events(exchange, asked.stream)) events_ = std::make_shared<OutputEvents>(executor, exchange, is_text_);
  }
  RunReply(const RunReply&) = delete;
  RunReply& operator=(const RunReply&) = delete;
  ~RunReply() {
    if (events_) events_->detach();
  }

  void add(OutputStream stream, std::string bytes) {
    if (events_) {
      events_->add(stream, std::move(bytes));
    } else {
      output_.at(static_cast<std::size_t>(stream)) += bytes;
    }
  }

  Task<HttpResponse> finish(const RunResult& result) {
    if (events_) co_await events_->await_sent();
    HttpResponse response;
    std::function<void()> write = [&] { response = whole_reply(result, std::move(output_)); };
    co_await offload(exchange_.tenant(), reply_weight(result, output_), std::move(write));
    co_return response;
  }

  // The refusal is not thrown: under overload most requests are refused, and throwing each would take the CPU from the
  // runs.
  Task<HttpResponse> finish_refused(const Refusal& refusal) {
    if (events_) co_await events_->await_sent();
    co_return problem_for(exchange_, refusal);
  }

  Task<HttpResponse> replay(const FinishedRun& run) {
    HttpResponse response;
    std::function<void()> write = [&] { response = whole_reply(run.result, run.output); };
    co_await offload(exchange_.tenant(), reply_weight(run.result, run.output), std::move(write));
    co_return response;
  }

 private:
  static std::size_t reply_weight(const RunResult& result, const std::array<std::string, 2>& output) {
    std::size_t weight = text_weight(output[0]) + text_weight(output[1]);
    for (const OutputFile& file : result.files) weight += file.content ? file.content->size() : 0;
    return weight;
  }

  // `output` is what has not been sent yet.
  [[nodiscard]] HttpResponse whole_reply(const RunResult& result, std::array<std::string, 2> output) const {
    if (!events_) return {.body = run_reply_json(result, std::move(output), is_text_)};
    HttpResponse response{.content_type = kEventStream};
    for (std::size_t stream = 0; stream < output.size(); ++stream) {
      if (!output.at(stream).empty())
        response.body += output_event(static_cast<OutputStream>(stream), std::move(output.at(stream)), is_text_);
    }
    response.body += server_sent_event("result", run_reply_json(result, {}, is_text_));
    return response;
  }

  HttpExchange& exchange_;
  bool is_text_;
  std::shared_ptr<OutputEvents> events_;  // Null unless the reply is a stream.
  std::array<std::string, 2> output_;
};

// Answers a request whose Idempotency-Key belongs to an earlier run.
Task<HttpResponse> answer_repeat(KeyedRuns::Earlier earlier, const RunKey& key, RunReply& reply) {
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
  HttpResponse response = co_await reply.replay(*earlier.finished);
  response.headers.emplace_back("Idempotent-Replayed", "true");
  co_return response;
}

Task<OrRefusal<RunResult>> run_and_count(ApiState& api, RunRequest request, OutputSink sink, std::stop_token cancel) {
  const std::string template_name = request.template_name;
  OrRefusal<RunResult> result = co_await api.runs.run(std::move(request), std::move(sink), std::move(cancel));
  if (result) api.count(template_name, *result);
  if (!result) api.metrics.count(result.error());
  co_return result;
}

// A run with an Idempotency-Key goes on when its client leaves, so that the client's retry can have the result.
// Revoking the API key, or cutting a drain short, cancels the run.
Task<HttpResponse> run_with_key(Call& call, RunRequest request, RunReply& reply) {
  ApiState& api = call.api;
  const std::stop_source cancel;
  const auto stop = [&cancel] { cancel.request_stop(); };
  const std::stop_callback on_drain_cut_short(api.drain_cut_short, stop);
  const std::stop_callback on_revocation(api.keys.revocation(call.caller.key_id), stop);
  const RunKey key = request.key;
  request.id = api.runs.new_id();
  std::optional<KeyedRuns::Earlier> earlier = co_await api.keyed_runs.claim(key, request.id);
  if (earlier) co_return co_await answer_repeat(std::move(*earlier), key, reply);

  const auto finished = std::make_shared<FinishedRun>();
  OutputSink sink = [&](OutputStream stream, std::string bytes) {
    finished->output.at(static_cast<std::size_t>(stream)) += bytes;
    reply.add(stream, std::move(bytes));
  };
  OrRefusal<RunResult> result = co_await run_and_count(api, std::move(request), std::move(sink), cancel.get_token());
  if (!result) {
    api.keyed_runs.withdraw(key);
    co_return co_await reply.finish_refused(result.error());
  }
  finished->result = std::move(*result);
  api.keyed_runs.finish(key, finished);
  co_return co_await reply.finish(finished->result);
}

}  // namespace

Task<HttpResponse> post_run(Call& call) {
  call.count_request();
  OrRefusal<RunCall> asked = co_await read_call(call.exchange, call.caller.tenant);
  if (!asked) {
    call.api.metrics.count(asked.error());
    co_return problem(asked.error());
  }
  const Executor executor = co_await asio::this_coro::executor;
  RunReply reply(executor, call.exchange, *asked);
  if (!asked->request.key.hash.empty()) co_return co_await run_with_key(call, std::move(asked->request), reply);

  OutputSink sink = [&reply](OutputStream stream, std::string bytes) { reply.add(stream, std::move(bytes)); };
  const OrRefusal<RunResult> result =
      co_await run_and_count(call.api, std::move(asked->request), std::move(sink), call.exchange.cancellation());
  if (!result) co_return co_await reply.finish_refused(result.error());
  co_return co_await reply.finish(*result);
}

}  // namespace sandfleet
