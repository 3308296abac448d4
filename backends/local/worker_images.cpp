// The daemon's end of worker/protocol/image_job.hpp.
#include "backends/local/worker_images.hpp"

#include "core/json_fields.hpp"
#include "worker/protocol/image_job.hpp"

namespace sandfleet {
namespace {

// Does a build job's requests in the builder's sandbox.
class BuilderCalls {
 public:
  BuilderCalls(Sandbox& builder, ImageMaker::Sink sink, std::stop_token stop)
      : builder_(builder), files_(builder.files({})), sink_(std::move(sink)), stop_(std::move(stop)) {}

  Task<nlohmann::json> answer(nlohmann::json request) {
    const std::string op = request.at("op");
    nlohmann::json answer = nlohmann::json::object();
    if (op == "begin_upload") {
      upload_ = files_->upload(request.at("path"), stop_);
    } else if (op == "write" && upload_) {
      co_await upload_->write(image_job::bytes_in(request));
    } else if (op == "finish_upload" && upload_) {
      co_await upload_->finish();
    } else if (op == "begin_download") {
      download_ = files_->download(request.at("path"), stop_);
    } else if (op == "read" && download_) {
      const std::string piece = co_await download_->read();
      answer = image_job::with_bytes(piece);
    } else if (op == "begin_run") {
      process_ = builder_.start({.argv = request.at("words")});
      process_->close_input();
    } else if (op == "await_output" && process_) {
      answer = co_await await_output();
    } else if (op == "print") {
      sink_(image_job::bytes_in(request));
    }
    co_return answer;
  }

 private:
  Task<nlohmann::json> await_output() {
    const ProcessEvent event = co_await process_->next_event();
    if (const auto* output = std::get_if<Output>(&event)) co_return image_job::with_bytes(output->bytes);
    const auto* exited = std::get_if<Exited>(&event);
    RunStatus status = RunStatus::sandbox_lost;
    if (exited != nullptr) status = exited->code == 0 ? RunStatus::ok : RunStatus::error;
    if (status == RunStatus::error) {
      const int kills = co_await builder_.out_of_memory_kills(/*is_suspected=*/false);
      if (kills > 0) status = RunStatus::out_of_memory;
    }
    nlohmann::json answer;
    answer["status"] = name_of(status);
    co_return answer;
  }

  Sandbox& builder_;
  std::shared_ptr<Files> files_;
  ImageMaker::Sink sink_;
  std::stop_token stop_;
  std::unique_ptr<Upload> upload_;
  std::unique_ptr<Download> download_;
  std::unique_ptr<Process> process_;
};

// One image job, which ends with this object.
class RunningJob {
 public:
  RunningJob(const Executor& executor, UniqueFd socket)
      : socket_(std::make_shared<MessageSocket>(executor, std::move(socket))) {}
  RunningJob(const RunningJob&) = delete;
  RunningJob& operator=(const RunningJob&) = delete;
  ~RunningJob() { socket_->close(); }

  void send(nlohmann::json fields) { socket_->send({std::move(fields)}); }

  // Throws if the job has failed.
  Task<nlohmann::json> next_request(std::stop_token stop) {
    const std::stop_callback on_stop(stop, [this] { socket_->close(); });
    std::optional<Message> request = co_await socket_->receive();
    if (!request) throw Refused(RefusalCode::start_failed, "the worker's job ended early");
    if (request->fields.at("op") == "failed")
      throw Refused(RefusalCode::start_failed, request->fields.at("error").get<std::string>());
    co_return std::move(request->fields);
  }

 private:
  std::shared_ptr<MessageSocket> socket_;
};

class WorkerImages final : public ImageMaker {
 public:
  WorkerImages(Executor executor, WorkerLink& worker, std::function<std::set<std::string>()> named_images)
      : executor_(std::move(executor)), worker_(worker), named_images_(std::move(named_images)) {}

  Task<MadeImage> make(ImageOrder order, Sandbox& builder, Sink sink, std::stop_token stop) override {
    const std::stop_callback on_stop(stop, [&builder] { builder.kill(); });
    const std::shared_ptr<RunningJob> job = co_await start_job();
    nlohmann::json request{
        {"op", "build"}, {"base", order.base}, {"credentials", order.credentials}, {"dockerfile", order.dockerfile}};
    image_job::visit_settings(FieldWriter(request), order.settings);
    job->send(std::move(request));
    BuilderCalls calls(builder, std::move(sink), stop);
    for (;;) {
      request = co_await job->next_request(stop);
      if (request.at("op") == "done") break;
      if (request.at("op") == "pulled") builder.set_network(order.network_of_steps, Credentials(), SocksProxy());
      nlohmann::json answer = co_await calls.answer(std::move(request));
      job->send(std::move(answer));
    }
    MadeImage image{.layer_bytes = request.at("layer_bytes"), .claim = job};
    image_job::visit_facts(FieldReader(request), image.facts);
    co_return image;
  }

  Task<> collect(std::int64_t unused_bytes, std::stop_token stop) override {
    const std::shared_ptr<RunningJob> job = co_await start_job();
    job->send({{"op", "collect"}, {"unused_bytes", unused_bytes}});
    co_await job->next_request(stop);
    std::set<std::string> ids;
    std::function<void()> read = [&] { ids = named_images_(); };
    co_await reading_thread_.run(std::move(read));
    job->send({{"ids", ids}});
    co_await job->next_request(stop);
  }

 private:
  Task<std::shared_ptr<RunningJob>> start_job() {
    Message request = worker_request("start_image_job");
    const std::shared_ptr<WorkerConnection> worker = worker_.connection();
    Message reply = co_await worker->call_or_refuse(std::move(request), "cannot work on images");
    co_return std::make_shared<RunningJob>(executor_, std::move(reply.descriptor));
  }

  Executor executor_;
  WorkerLink& worker_;
  std::function<std::set<std::string>()> named_images_;
  ThreadPool reading_thread_{1};
};

}  // namespace

std::unique_ptr<ImageMaker> make_worker_images(Executor executor, WorkerLink& worker,
                                               std::function<std::set<std::string>()> named_images) {
  return std::make_unique<WorkerImages>(std::move(executor), worker, std::move(named_images));
}

}  // namespace sandfleet
