// E2B's routes for the files in a volume. Unlike a sandbox's, they replace a file and make missing parents only with
// `force`, and they refuse to remove what is not there.
#include <sys/stat.h>

#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/common/transfer.hpp"
#include "api/e2b/volumes.hpp"
#include "core/json_text.hpp"
#include "core/timestamp.hpp"
#include "guest/accounts.hpp"
#include "services/sandboxes/volume_paths.hpp"

namespace sandfleet::e2b {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kMostId = kIdsInSandbox - 1;

const char* stat_type_of(std::uint32_t mode) {
  if (S_ISREG(mode)) return "file";
  if (S_ISDIR(mode)) return "directory";
  return S_ISLNK(mode) ? "symlink" : "unknown";
}

Json stat_json(const FileEntry& entry) {
  Json json{{"name", entry.name()},
            {"type", stat_type_of(entry.mode)},
            {"path", entry.path},
            {"size", entry.size},
            {"mode", entry.mode & ALLPERMS},
            {"uid", entry.uid},
            {"gid", entry.gid},
            {"atime", timestamp(entry.accessed)},
            {"mtime", timestamp(entry.modified)},
            {"ctime", timestamp(entry.changed)}};
  if (S_ISLNK(entry.mode)) json["target"] = entry.link_target;
  return json;
}

HttpResponse stat_reply(const FileEntry& entry, int status) {
  return {.status = status, .body = to_text(stat_json(entry))};
}

// `source` is a Query or Fields.
template <typename Source>
FileRights rights_in(Source& source) {
  return {.uid = source.integer("uid", 0, kMostId),
          .gid = source.integer("gid", 0, kMostId),
          .mode = source.integer("mode", 0, ALLPERMS)};
}

std::string only_path_in(const Call& call) {
  Query query(call.exchange.query());
  std::string path = path_in_volume(query.required("path"));
  query.refuse_the_rest();
  return path;
}

// What a request that makes a file or a folder asks for.
struct Creation {
  std::string path;
  FileRights rights;
  bool is_forced = false;
};

Creation creation_in(const Call& call) {
  Query query(call.exchange.query());
  Creation creation{path_in_volume(query.required("path")), rights_in(query), query.flag("force")};
  query.refuse_the_rest();
  return creation;
}

Task<FileEntry> operate(Call& call, FileOperation operation, std::string path, FileRights rights) {
  return call.volume_files->carry_out({.operation = operation, .path = std::move(path), .rights = rights},
                                      call.exchange.cancellation());
}

Task<FileEntry> look_at(Call& call, std::string path) {
  return operate(call, FileOperation::stat, std::move(path), {});
}

Task<> require_parent(Call& call, std::string path) {
  path = path.substr(0, std::max<std::size_t>(1, path.rfind('/')));
  co_await look_at(call, std::move(path));
}

Task<HttpResponse> get_path(Call& call) {
  const FileEntry entry = co_await look_at(call, only_path_in(call));
  co_return stat_reply(entry, 200);
}

Task<HttpResponse> patch_path(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  const FileRights rights = rights_in(fields);
  fields.refuse_the_rest_if_set();
  const FileEntry entry = co_await operate(call, FileOperation::set_rights, only_path_in(call), rights);
  co_return stat_reply(entry, 200);
}

Task<HttpResponse> delete_path(Call& call) {
  const FileRequest request{FileOperation::remove, removable_in_volume(only_path_in(call))};
  co_await look_at(call, request.path);
  co_await call.volume_files->carry_out(request, call.exchange.cancellation());
  co_return no_content();
}

Task<HttpResponse> get_dir(Call& call) {
  Query query(call.exchange.query());
  std::string path = path_in_volume(query.required("path"));
  const auto depth = static_cast<int>(query.integer("depth", 1, 100).value_or(1));
  query.refuse_the_rest();
  co_return co_await send_listing(call.exchange, *call.volume_files, std::move(path), depth, stat_json,
                                  /*is_bare=*/true);
}

Task<HttpResponse> post_dir(Call& call) {
  const Creation creation = creation_in(call);
  if (!creation.is_forced) co_await require_parent(call, creation.path);
  try {
    const FileEntry made = co_await operate(call, FileOperation::make_folder, creation.path, creation.rights);
    co_return stat_reply(made, 201);
  } catch (const Refused& refused) {
    if (!creation.is_forced || refused.code() != RefusalCode::already_exists) throw;
  }
  const FileEntry existing = co_await look_at(call, creation.path);
  co_return stat_reply(existing, 201);
}

Task<HttpResponse> get_file(Call& call) { return send_file(call.exchange, *call.volume_files, only_path_in(call)); }

Task<HttpResponse> put_file(Call& call) {
  const Creation creation = creation_in(call);
  if (!creation.is_forced) co_await require_parent(call, creation.path);
  UploadOptions options{.rights = creation.rights, .replaces = creation.is_forced};
  co_await receive_file(call.exchange, *call.volume_files, creation.path, std::move(options));
  const FileEntry entry = co_await look_at(call, creation.path);
  co_return stat_reply(entry, 201);
}

}  // namespace

std::vector<Route> volume_content_routes() {
  return {{"GET", "/volumecontent/*/path", in_volume<get_path>},
          {"PATCH", "/volumecontent/*/path", in_volume<patch_path>},
          {"DELETE", "/volumecontent/*/path", in_volume<delete_path>},
          {"GET", "/volumecontent/*/dir", in_volume<get_dir>},
          {"POST", "/volumecontent/*/dir", in_volume<post_dir>},
          {"GET", "/volumecontent/*/file", in_volume<get_file>},
          {"PUT", "/volumecontent/*/file", in_volume<put_file>, Route::upload}};
}

}  // namespace sandfleet::e2b
