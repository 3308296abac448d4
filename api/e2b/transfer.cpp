#include "api/common/transfer.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include "api/common/fields.hpp"
#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/e2b/services.hpp"
#include "api/http/body_decoder.hpp"
#include "api/http/multipart.hpp"
#include "core/json_text.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet::e2b {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kMostFilesAtOnce = 10'000;

std::optional<std::string> path_in(const Call& call) {
  Query query(call.exchange.query());
  const std::string path = query.text("path").value_or("");
  for (const char* read_elsewhere : {"signature", "signature_expiration", "username"})
    std::ignore = query.text(read_elsewhere);
  query.refuse_the_rest();
  return path.empty() ? std::nullopt : std::optional(call.sandbox->absolute(path));
}

std::shared_ptr<Files> files_of_user(const Call& call) {
  return files_as(call, Query(call.exchange.query()).text("username").value_or(""));
}

std::string required(const std::optional<std::string>& path) {
  if (!path) throw InvalidField("path", "is required");
  return *path;
}

// Writes each file of a form as it comes.
class FormUpload {
 public:
  FormUpload(Call& call, std::optional<std::string> path)
      : call_(call), path_(std::move(path)), files_(files_of_user(call)) {}

  Task<std::vector<std::string>> receive() {
    MultipartParser parser(call_.exchange.header("Content-Type"));
    BodyDecoder body(call_.exchange);
    for (;;) {
      const std::string piece = co_await body.read();
      if (piece.empty()) break;
      parser.feed(piece);
      while (auto event = parser.next()) co_await handle(std::move(*event));
    }
    parser.finish();
    require(!written_.empty(), "the body", "has no part named file");
    co_await check_metadata_is_kept(call_.exchange, *files_, written_.back());
    co_return std::move(written_);
  }

 private:
  Task<> handle(MultipartParser::Event event) {
    if (const auto* part = std::get_if<MultipartParser::PartBegins>(&event)) co_return begin(*part);
    if (auto* content = std::get_if<std::string>(&event)) co_return co_await upload_->write(std::move(*content));
    co_await upload_->finish();
    upload_.reset();
  }

  void begin(const MultipartParser::PartBegins& part) {
    require(part.name == "file", part.name, "a part must be named file");
    require(path_ || !part.filename.empty(), "path", "is required for a part without a filename");
    const std::string& path = written_.emplace_back(path_ ? *path_ : call_.sandbox->absolute(part.filename));
    require(seen_.insert(path).second, path, "is given twice in one upload");
    require_at_most(written_.size(), kMostFilesAtOnce, "the body", "files");
    upload_ = files_->upload(path, call_.exchange.cancellation(), {metadata_in(call_.exchange)});
  }

  Call& call_;
  std::optional<std::string> path_;
  std::shared_ptr<Files> files_;
  std::unique_ptr<Upload> upload_;
  std::vector<std::string> written_;
  std::set<std::string> seen_;
};

Task<HttpResponse> download(Call& call) {
  const std::shared_ptr<Files> files = files_of_user(call);
  co_return co_await send_file(call.exchange, *files, required(path_in(call)));
}

Task<HttpResponse> upload(Call& call) {
  const CallReservation reservation = co_await call.sandbox->reserve_for_call(call.exchange.cancellation());
  std::vector<std::string> written;
  if (boost::istarts_with(call.exchange.header("Content-Type"), "multipart/")) {
    FormUpload form(call, path_in(call));
    written = co_await form.receive();
  } else {
    const std::shared_ptr<Files> files = files_of_user(call);
    co_await receive_file(call.exchange, *files, written.emplace_back(required(path_in(call))));
  }
  std::size_t weight = 0;
  const FileMetadata metadata = metadata_in(call.exchange);
  for (const std::string& path : written)
    weight += kListItemWeight + path.size() + (metadata.empty() ? 0 : kMostMetadataBytes);
  std::function<std::string()> write = [&written, &metadata] {
    Json reply = Json::array();
    for (const std::string& path : written)
      reply.push_back({{"name", FileEntry{path}.name()}, {"type", "file"}, {"path", path}, {"metadata", metadata}});
    return to_text(reply);
  };
  HttpResponse response;
  response.body = co_await render(call.exchange, weight, std::move(write));
  co_return response;
}

// Joins the parts of a file that a client has uploaded side by side, and then deletes them.
Task<HttpResponse> compose(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  const std::string path = call.sandbox->absolute(fields.required("destination"));
  const std::shared_ptr<Files> files = files_as(call, fields.text("username").value_or(""));
  std::vector<std::string> parts = fields.list("source_paths");
  fields.refuse_the_rest_if_set();
  require(!parts.empty(), "source_paths", "must name a file");
  require_at_most(parts.size(), kMostFilesAtOnce, "source_paths", "files");
  for (std::string& part : parts) part = call.sandbox->absolute(part);
  require(std::ranges::count(parts, path) == 0, "destination", "is one of the sources");

  const std::stop_token stop = call.exchange.cancellation();
  const CallReservation reservation = co_await call.sandbox->reserve_for_call(stop);
  const std::unique_ptr<Upload> whole = files->upload(path, stop);
  for (const std::string& part : parts) {
    const std::unique_ptr<Download> reading = files->download(part, stop);
    for (std::string piece = co_await reading->read(); !piece.empty();) {
      co_await whole->write(std::move(piece));
      piece = co_await reading->read();
    }
  }
  co_await whole->finish();
  for (const std::string& part : std::set(parts.begin(), parts.end())) {
    FileRequest removal{FileOperation::remove, part};
    co_await files->carry_out(std::move(removal), stop);
  }
  HttpResponse response{.body = to_text({{"name", FileEntry{path}.name()}, {"type", "file"}, {"path", path}})};
  co_return response;
}

}  // namespace

std::vector<Route> transfer_routes() {
  return {{"GET", "/files", download}, {"POST", "/files", upload, Route::upload}, {"POST", "/files/compose", compose}};
}

}  // namespace sandfleet::e2b
