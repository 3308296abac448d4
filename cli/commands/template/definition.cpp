#include "cli/commands/template/definition.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/trim.hpp>
#include <sstream>

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

struct Interpreter {
  const char* runtime;  // As --runtime names it.
  const char* program;
  const char* main_file;
};

// In the order in which one is chosen.
constexpr std::array<Interpreter, 4> kInterpreters{{{"python", "python3", "main.py"},
                                                    {"node", "node", "main.js"},
                                                    {"bash", "bash", "main.sh"},
                                                    {"sh", "sh", "main.sh"}}};

// By default toml++ prints a text with a line break between ''' and ''', even if the text has those signs itself.
std::string text_of(const toml::table& definition) {
  toml::toml_formatter escaped(definition, toml::format_flags::allow_unicode_strings);
  std::ostringstream stream;
  stream << escaped << '\n';
  std::string text = stream.str();
  require(toml::parse(text) == definition, "the template's settings cannot be written as they are");
  return text;
}

void add_command(toml::table& definition, const Interpreter& interpreter) {
  definition.insert("command", toml::array{interpreter.program, interpreter.main_file});
  definition.insert("main_file", interpreter.main_file);
}

void add_runtime(toml::table& definition, const TemplateOptions& options, const std::string& runtime) {
  toml::array preload;
  for (const std::string& modules : options.preload) {
    std::istringstream list(modules);
    for (std::string module; std::getline(list, module, ',');) preload.push_back(boost::trim_copy(module));
  }
  if (runtime == "python") preload.push_back("sandfleet_kernel");
  definition.insert("preload", preload);
  if (runtime == "sh") {
    add_command(definition, kInterpreters.back());
  } else {
    definition.insert("runtime", runtime);
  }
}

std::string runtime_for_folder(const TemplateOptions& options, const fs::path& folder) {
  if (!options.runtime.empty()) return options.runtime;
  if (options.rootfs.empty()) return options.requirements.empty() ? "node" : "python";
  for (const Interpreter& interpreter : kInterpreters) {
    for (const char* place : {"usr/local/bin", "usr/bin", "bin"}) {
      if (!fs::is_symlink(folder / place) && fs::exists(fs::symlink_status(folder / place / interpreter.program)))
        return interpreter.runtime;
    }
  }
  return "sh";
}

const Interpreter& interpreter_for_image(const TemplateOptions& options, const ImageFacts& image) {
  const bool is_for_node = !options.package_json.empty() && options.requirements.empty();
  const std::string wanted = options.runtime.empty() && is_for_node ? "node" : options.runtime;
  for (const Interpreter& each : kInterpreters) {
    if (image.programs.contains(each.program) && (wanted.empty() || wanted == each.runtime)) return each;
  }
  throw std::runtime_error(wanted.empty() ? "the image has none of python3, node, bash and sh on its PATH"
                                          : "the image's PATH has no program for the runtime " + wanted);
}

}  // namespace

std::string folder_definition(const TemplateOptions& options, const fs::path& files, const fs::path& place) {
  const fs::path named = place.empty() ? files : files.lexically_relative(place);
  toml::table definition{{"extends", options.parent}, {options.rootfs.empty() ? "packages" : "root", named.string()}};
  add_runtime(definition, options, runtime_for_folder(options, files));
  return text_of(definition);
}

std::string image_definition(const TemplateOptions& options, const ImageFacts& image, bool has_writable_root) {
  toml::table env;
  for (const auto& [name, value] : image.env) env.insert(name, value);
  toml::table definition{{"extends", options.parent},
                         {"backends", toml::array{"local"}},  // No other backend has the image.
                         {"image", toml::table{{"local", image.id}}},
                         {"env", std::move(env)},
                         {"shell", image.programs.contains("bash") ? "bash" : "sh"},
                         {"warm_min", 0}};
  if (has_writable_root) {
    definition.insert("writable_root", true);
    definition.insert("user", image.user);
    definition.insert("work_folder", image.work_folder);
  }
  // Without a runtime, a cold start needs no zygote.
  const Interpreter& interpreter = interpreter_for_image(options, image);
  if (options.runtime.empty() && options.preload.empty()) {
    add_command(definition, interpreter);
  } else {
    add_runtime(definition, options, interpreter.runtime);
  }
  return text_of(definition);
}

std::string provisional_definition(const TemplateOptions& options, bool has_writable_root) {
  toml::table definition{{"extends", options.parent}};
  if (has_writable_root) definition.insert("writable_root", true);
  if (!options.runtime.empty()) add_runtime(definition, options, options.runtime);
  return text_of(definition);
}

}  // namespace sandfleet
