#include "api/dashboard/routes.hpp"

#include <fmt/core.h>

#include "api/dashboard/files.hpp"
#include "report/page_files.hpp"

namespace sandfleet {
namespace {

HttpResponse file(std::string_view type, std::string body) {
  return {.content_type = type,
          .body = std::move(body),
          .headers = {{"Content-Security-Policy",
                       "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
                       "form-action 'none'; frame-ancestors 'none'"},
                      {"X-Content-Type-Options", "nosniff"},
                      {"Cache-Control", "no-cache"}}};
}

Task<HttpResponse> page(Call& /*call*/) {
  co_return file("text/html; charset=utf-8", std::string(dashboard_files::dashboard_page()));
}

Task<HttpResponse> style(Call& /*call*/) {
  co_return file("text/css", fmt::format("{}\n{}", page_files::page_style(), dashboard_files::dashboard_style()));
}

Task<HttpResponse> script(Call& /*call*/) {
  co_return file("text/javascript", fmt::format("{}\n;{}\n{}", page_files::chart_library(), page_files::chart_script(),
                                                dashboard_files::dashboard_script()));
}

}  // namespace

std::vector<Route> dashboard_routes() {
  return {{"GET", "/", page, Route::query, Route::no_key},
          {"GET", "/dashboard.css", style, Route::query, Route::no_key},
          {"GET", "/dashboard.js", script, Route::query, Route::no_key}};
}

}  // namespace sandfleet
