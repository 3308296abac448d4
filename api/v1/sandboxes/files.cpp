// The routes for the files of a sandbox. A volume has the same, but for watches.
#include <sys/stat.h>

#include "api/common/event_stream.hpp"
#include "api/common/fields.hpp"
#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/common/transfer.hpp"
#include "api/v1/sandboxes/routes.hpp"
#include "core/json_text.hpp"
#include "core/timestamp.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"
#include "services/sandboxes/volume_paths.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kChangeNames{"create", "write", "remove", "rename", "chmod"};

const char* type_of(std::uint32_t mode) {
  if (S_ISREG(mode)) return "file";
  if (S_ISDIR(mode)) return "directory";
  return S_ISLNK(mode) ? "symlink" : "other";
}

Json entry_json(const FileEntry& entry) {
  return {{"name", entry.name()},
          {"path", entry.path},
          {"type", type_of(entry.mode)},
          {"size", entry.size},
          {"mode", entry.mode & 07777},
          {"modified_at", timestamp(entry.modified)},
          {"link_target", S_ISLNK(entry.mode) ? Json(entry.link_target) : Json()},
          {"metadata", entry.metadata}};
}

// The file that a request's query names, and the way to that file as the query's user.
struct NamedFile {
  std::string path;
  std::shared_ptr<Files> files;
};

std::shared_ptr<Files> files_for(const Call& call, const std::optional<std::string>& user) {
  if (call.sandbox) return call.sandbox->files(user.value_or(""));
  require(!user, "user", "a volume has no users");
  return call.volume_files;
}

std::string absolute(const Call& call, std::string_view path) {
  return call.sandbox ? call.sandbox->absolute(path) : path_in_volume(path);
}

NamedFile only_file_in(const Call& call) {
  Query query(call.exchange.query());
  NamedFile file{absolute(call, query.required("path")), files_for(call, query.text("user"))};
  query.refuse_the_rest();
  return file;
}

Task<HttpResponse> carry_out(Call& call, std::shared_ptr<Files> files, FileRequest request) {
  const FileOperation operation = request.operation;
  const FileEntry entry = co_await files->carry_out(std::move(request), call.exchange.cancellation());
  if (operation == FileOperation::remove) co_return no_content();
  co_return json_reply(entry_json(entry));
}

Task<HttpResponse> get_file(Call& call) {
  const NamedFile file = only_file_in(call);
  co_return co_await send_file(call.exchange, *file.files, file.path);
}

Task<HttpResponse> get_entry(Call& call) {
  const NamedFile file = only_file_in(call);
  return carry_out(call, file.files, {FileOperation::stat, file.path});
}

Task<HttpResponse> put_file(Call& call) {
  const NamedFile file = only_file_in(call);
  CallReservation reservation;
  if (call.sandbox) reservation = co_await call.sandbox->reserve_for_call(call.exchange.cancellation());
  co_await receive_file(call.exchange, *file.files, file.path);
  co_return co_await get_entry(call);
}

Task<HttpResponse> remove_path(Call& call) {
  const NamedFile file = only_file_in(call);
  const std::string path = call.sandbox ? call.sandbox->removable(file.path) : removable_in_volume(file.path);
  return carry_out(call, file.files, {FileOperation::remove, path});
}

Task<HttpResponse> list_files(Call& call) {
  Query query(call.exchange.query());
  std::string path = absolute(call, query.text("path").value_or(""));
  const auto depth = static_cast<int>(query.integer("depth", 1, 100).value_or(1));
  const std::shared_ptr<Files> files = files_for(call, query.text("user"));
  query.refuse_the_rest();
  co_return co_await send_listing(call.exchange, *files, std::move(path), depth, entry_json);
}

Task<HttpResponse> make_folder(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  FileRequest request{FileOperation::make_folder, absolute(call, fields.required("path"))};
  const std::shared_ptr<Files> files = files_for(call, fields.text("user"));
  fields.refuse_the_rest();
  co_return co_await carry_out(call, files, std::move(request));
}

Task<HttpResponse> move_path(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  FileRequest request{FileOperation::move, absolute(call, fields.required("from")),
                      absolute(call, fields.required("to"))};
  const std::shared_ptr<Files> files = files_for(call, fields.text("user"));
  fields.refuse_the_rest();
  co_return co_await carry_out(call, files, std::move(request));
}

std::string change_events(const std::vector<FileEvent>& events) {
  std::string text;
  for (const FileEvent& event : events) {
    const Json change{{"type", kChangeNames.at(static_cast<std::size_t>(event.change))}, {"name", event.name}};
    text += server_sent_event("change", to_text(change));
  }
  return text;
}

Task<HttpResponse> watch(Call& call) {
  Query query(call.exchange.query());
  const std::string path = absolute(call, query.text("path").value_or(""));
  const bool is_recursive = query.flag("recursive");
  const std::shared_ptr<Files> files = files_for(call, query.text("user"));
  query.refuse_the_rest();
  const std::unique_ptr<Watch> changes = files->watch(path, is_recursive, call.exchange.cancellation());
  co_await changes->next_events();
  call.exchange.mark_endless();
  begin_events(call);
  for (;;) {
    const std::vector<FileEvent> events = co_await changes->next_events();
    std::function<std::string()> write = [&events] { return change_events(events); };
    co_await render_part(call.exchange, kEventStream, events_weight(events), std::move(write));
  }
}

}  // namespace

std::vector<Route> file_routes() {
  return {{"GET", "/v1/sandboxes/*/files", in_sandbox<get_file>, Route::query},
          {"PUT", "/v1/sandboxes/*/files", in_sandbox<put_file>, Route::upload},
          {"DELETE", "/v1/sandboxes/*/files", in_sandbox<remove_path>, Route::query},
          {"GET", "/v1/sandboxes/*/files/stat", in_sandbox<get_entry>, Route::query},
          {"GET", "/v1/sandboxes/*/files/list", in_sandbox<list_files>, Route::query},
          {"GET", "/v1/sandboxes/*/files/watch", in_sandbox<watch>, Route::query},
          {"POST", "/v1/sandboxes/*/files/mkdir", in_sandbox<make_folder>},
          {"POST", "/v1/sandboxes/*/files/move", in_sandbox<move_path>},
          {"GET", "/v1/volumes/*/files", in_volume<get_file>, Route::query},
          {"PUT", "/v1/volumes/*/files", in_volume<put_file>, Route::upload},
          {"DELETE", "/v1/volumes/*/files", in_volume<remove_path>, Route::query},
          {"GET", "/v1/volumes/*/files/stat", in_volume<get_entry>, Route::query},
          {"GET", "/v1/volumes/*/files/list", in_volume<list_files>, Route::query},
          {"POST", "/v1/volumes/*/files/mkdir", in_volume<make_folder>},
          {"POST", "/v1/volumes/*/files/move", in_volume<move_path>}};
}

}  // namespace sandfleet
