#include <sys/stat.h>

#include <filesystem>

#include "api/common/large_json.hpp"
#include "api/common/transfer.hpp"
#include "api/e2b/connect.hpp"
#include "api/e2b/services.hpp"
#include "core/json_text.hpp"
#include "core/timestamp.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet::e2b {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kEventTypes{"EVENT_TYPE_CREATE", "EVENT_TYPE_WRITE", "EVENT_TYPE_REMOVE", "EVENT_TYPE_RENAME",
                                 "EVENT_TYPE_CHMOD"};

std::string permissions_of(std::uint32_t mode) {
  std::string text = "-rwxrwxrwx";
  if (S_ISDIR(mode)) text[0] = 'd';
  if (S_ISLNK(mode)) text[0] = 'L';
  for (std::size_t place = 1; place < text.size(); ++place) {
    if ((mode & (01000U >> place)) == 0) text[place] = '-';
  }
  return text;
}

// A link gets its target's type, as older SDKs drop entries that are neither files nor folders. Newer SDKs read
// `isSymlink`.
Json entry_json(const FileEntry& entry) {
  const char* type = S_ISDIR(entry.target_mode) ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE";
  const char* owner = entry.is_users ? "user" : "root";
  Json json{{"name", entry.name()},
            {"type", entry.target_mode == 0 ? "FILE_TYPE_SYMLINK" : type},
            {"path", entry.path},
            {"size", std::to_string(entry.size)},
            {"mode", entry.target_mode & 0777},
            {"permissions", permissions_of(entry.mode)},
            {"owner", owner},
            {"group", owner},
            {"modifiedTime", timestamp(entry.modified)}};
  if (!entry.metadata.empty()) json["metadata"] = entry.metadata;
  if (S_ISLNK(entry.mode)) {
    json["isSymlink"] = true;
    json["symlinkTarget"] =
        (std::filesystem::path(entry.path).parent_path() / entry.link_target).lexically_normal().string();
  }
  return json;
}

Json event_json(const FileEvent& event) {
  Json json{{"name", event.name}, {"type", kEventTypes.at(static_cast<std::size_t>(event.change))}};
  if (event.entry) json["entry"] = entry_json(*event.entry);
  return json;
}

std::string path_in(const Call& call, Fields& fields, const std::string& name = "path") {
  return call.sandbox->absolute(fields.text(name).value_or(""));
}

template <FileOperation operation>
Task<HttpResponse> carry_out(Call& call) {
  Fields fields = co_await read_message(call.exchange);
  constexpr bool kIsMove = operation == FileOperation::move;
  FileRequest request{operation, path_in(call, fields, kIsMove ? "source" : "path")};
  if (operation == FileOperation::remove) request.path = call.sandbox->removable(request.path);
  if (kIsMove) request.destination = path_in(call, fields, "destination");
  fields.refuse_the_rest_if_set();

  const std::shared_ptr<Files> files = files_as(call, user_of_rpc(call.exchange));
  const FileEntry entry = co_await files->carry_out(std::move(request), call.exchange.cancellation());
  if (operation == FileOperation::remove) co_return unary_reply();
  co_return unary_reply({{"entry", entry_json(entry)}});
}

Task<HttpResponse> list_folder(Call& call) {
  Fields fields = co_await read_message(call.exchange);
  std::string path = path_in(call, fields);
  const int depth = std::clamp(fields.integer("depth", 0, INT32_MAX).value_or(1), 1, 100);
  fields.refuse_the_rest_if_set();
  const std::shared_ptr<Files> files = files_as(call, user_of_rpc(call.exchange));
  co_return co_await send_listing(call.exchange, *files, std::move(path), depth, entry_json);
}

WatchRequest watch_request_in(const Call& call, Fields& fields) {
  WatchRequest request{.path = path_in(call, fields),
                       .is_recursive = fields.flag("recursive").value_or(false),
                       .wants_entries = fields.flag("includeEntry").value_or(false),
                       .user = user_of_rpc(call.exchange)};
  std::ignore = fields.flag("allowNetworkMounts");  // No mount is refused.
  fields.refuse_the_rest_if_set();
  return request;
}

Task<HttpResponse> watch(Call& call) {
  Fields fields = co_await read_message(call.exchange);
  const WatchRequest request = watch_request_in(call, fields);
  const std::shared_ptr<Files> files = files_as(call, request.user);
  const std::unique_ptr<Watch> changes = files->watch(request.path, request.is_recursive, call.exchange.cancellation());
  call.exchange.mark_endless();
  co_await changes->next_events();
  begin_stream(call.exchange, {{"start", Json::object()}}, {{"keepalive", Json::object()}});
  for (;;) {
    std::vector<FileEvent> events = co_await changes->next_events();
    if (request.wants_entries) co_await add_entries(events, *files, request.path, call.exchange.cancellation());
    std::function<std::string()> write = [&events] {
      std::string frames;
      for (const FileEvent& event : events) frames += framed({{"filesystem", event_json(event)}});
      return frames;
    };
    co_await render_part(call.exchange, kStreamType, events_weight(events), std::move(write));
  }
}

Task<HttpResponse> create_watcher(Call& call) {
  Fields fields = co_await read_message(call.exchange);
  const WatchRequest request = watch_request_in(call, fields);
  const std::string id = co_await call.sandbox->watches().add(files_as(call, request.user), request);
  co_return unary_reply({{"watcherId", id}});
}

Task<HttpResponse> get_watcher_events(Call& call) {
  Fields fields = co_await read_message(call.exchange);
  PolledWatch& watcher = call.sandbox->watches().find(fields.required("watcherId"));
  const WatchRequest request = watcher.request();
  std::vector<FileEvent> events = watcher.take_events();
  const std::shared_ptr<Files> files = files_as(call, request.user);
  if (request.wants_entries) co_await add_entries(events, *files, request.path, call.exchange.cancellation());
  std::function<std::string()> write = [&events] {
    Json reply = Json::object();
    for (const FileEvent& event : events) reply["events"].push_back(event_json(event));
    return to_text(reply);
  };
  HttpResponse response;
  response.body = co_await render(call.exchange, events_weight(events), std::move(write));
  co_return response;
}

Task<HttpResponse> remove_watcher(Call& call) {
  Fields fields = co_await read_message(call.exchange);
  call.sandbox->watches().remove(fields.required("watcherId"));
  co_return unary_reply();
}

}  // namespace

// E2B does all file calls as root, and its clients count on that to make folders such as /workspace. A user without
// sudo is not given that, since its programs could lead a call to root's files with a link.
std::shared_ptr<Files> files_as(const Call& call, const std::string& user) {
  const bool has_sudo = call.sandbox->spec().user == "user" && (user.empty() || user == "user");
  return call.sandbox->files(user, /*has_roots_access=*/has_sudo);
}

std::vector<Route> filesystem_routes() {
  return {{"POST", "/filesystem.Filesystem/Stat", carry_out<FileOperation::stat>},
          {"POST", "/filesystem.Filesystem/ListDir", list_folder},
          {"POST", "/filesystem.Filesystem/MakeDir", carry_out<FileOperation::make_folder>},
          {"POST", "/filesystem.Filesystem/Move", carry_out<FileOperation::move>},
          {"POST", "/filesystem.Filesystem/Remove", carry_out<FileOperation::remove>},
          {"POST", "/filesystem.Filesystem/WatchDir", watch},
          {"POST", "/filesystem.Filesystem/CreateWatcher", create_watcher},
          {"POST", "/filesystem.Filesystem/GetWatcherEvents", get_watcher_events},
          {"POST", "/filesystem.Filesystem/RemoveWatcher", remove_watcher}};
}

}  // namespace sandfleet::e2b
