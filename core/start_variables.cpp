#include "core/start_variables.hpp"

#include <algorithm>
#include <initializer_list>
#include <vector>

namespace sandfleet {
namespace {

// A pattern that ends with * is a prefix.
bool matches_any(std::string_view name, std::initializer_list<std::string_view> patterns) {
  return std::ranges::any_of(patterns, [name](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
  });
}

// Whether `preload` goes beyond the modules of the built-in `python` and `workspace` templates, which include no
// numeric or plotting library.
bool preloads_libraries(std::span<const std::string> preload) {
  static const std::vector<std::string> plain = [] {
    const std::vector<Template> built_in = built_in_templates();
    return std::ranges::find(built_in, "workspace", &Template::name)->preload;
  }();
  return std::ranges::any_of(preload, [](const std::string& module) { return std::ranges::count(plain, module) == 0; });
}

bool python_reads_at_start(std::span<const std::string> preload, std::string_view name, std::string_view value) {
  if (name.starts_with("PYTHON")) return is_read_only_at_start(name);
  if (std::ranges::count(preload, "sandfleet_browser") > 0 && matches_any(name, {"TZ", "LANG", "LANGUAGE", "LC_*"}))
    return true;
  // IPython imports asyncio, which loads OpenSSL.
  if (std::ranges::count(preload, "sandfleet_kernel") > 0 && name.starts_with("OPENSSL_")) return true;
  // The locale sets only Python's encoding, which is UTF-8 already.
  if (matches_any(name, {"LANG", "LC_ALL", "LC_CTYPE"})) return !value.ends_with(".UTF-8") && !value.ends_with(".utf8");
  return matches_any(name, {"CUDA_*",    "GOMP_*",   "HF_*",     "JAX_*",     "KMP_*",   "MATPLOTLIBRC", "MKL_*",
                            "MPL*",      "NPY_*",    "NUMBA_*",  "NUMEXPR_*", "NUMPY_*", "OMP_*",        "OPENBLAS_*",
                            "OPENSSL_*", "PANDAS_*", "POLARS_*", "TF_*",      "TORCH_*", "XDG_*",        "XLA_*"}) &&
         preloads_libraries(preload);
}

bool node_reads_at_start(std::span<const std::string> preload, std::string_view name, std::string_view value) {
  if (name == "NODE_ENV") return !preload.empty();  // Only libraries read NODE_ENV, not Node itself.
  if (name == "NODE_TLS_REJECT_UNAUTHORIZED" || (name == "LANG" && value == "C.UTF-8")) return false;
  return matches_any(name, {"ICU_*", "LANG", "LC_ALL", "LC_MESSAGES", "NODE_*", "OPENSSL_*", "SSL_CERT_*", "UV_*"});
}

}  // namespace

bool needs_fresh_start(Runtime runtime, std::span<const std::string> preload, std::string_view name,
                       std::string_view value) {
  if (runtime == Runtime::command) return false;
  if (matches_any(name, {"GCONV_PATH", "GLIBC_TUNABLES", "LD_*", "LOCPATH", "MALLOC_*"})) return true;
  if (runtime == Runtime::python) return python_reads_at_start(preload, name, value);
  if (runtime == Runtime::node) return node_reads_at_start(preload, name, value);
  // A new bash sets these itself, whatever it inherits.
  return matches_any(name, {"BASH*", "IFS", "OPTIND", "PS4", "PWD", "SHELLOPTS", "SHLVL"});
}

std::string_view first_needing_fresh_start(const Template& spec, const Environment& env) {
  for (const auto& [name, value] : env) {
    const auto usual = spec.env.find(name);
    if (usual != spec.env.end() && usual->second == value) continue;
    if (needs_fresh_start(spec.runtime, spec.preload, name, value)) return name;
  }
  return {};
}

}  // namespace sandfleet
