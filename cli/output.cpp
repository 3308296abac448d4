#include "cli/output.hpp"

#include <unistd.h>

#include <filesystem>
#include <stdexcept>

#include "os/files.hpp"
#include "report/render.hpp"

namespace sandfleet {
namespace {

void print(std::string_view text) {
  try {
    write_all(STDOUT_FILENO, text, "standard output");
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::broken_pipe) throw;  // A reader such as `head` has seen enough.
  }
}

}  // namespace

void OutputOptions::declare(Flags& flags, bool has_charges) {
  flags.add("--json", &json_, "Print JSON");
  flags.add("--csv", &csv_, "Print CSV");
  if (has_charges) flags.add("--focus", &focus_, "Print CSV with the column names of FinOps FOCUS");
  flags.add("--html FILE", &html_file_, "Also write a page with charts, or print only that if FILE is -");
}

void OutputOptions::check() const {
  if (json_ && (csv_ || focus_)) throw std::runtime_error(csv_ ? "choose --json or --csv" : "choose --json or --focus");
  if (!html_file_) return;
  if (*html_file_ == "-") {
    if (json_ || csv_ || focus_) throw std::runtime_error("--html - prints the page, so nothing else can be printed");
    return;
  }
  if (html_file_->empty() || html_file_->starts_with("--")) throw std::runtime_error("--html needs a file's name");
  const std::filesystem::path folder = std::filesystem::absolute(*html_file_).parent_path();
  if (!std::filesystem::is_directory(folder)) throw std::runtime_error("--html: there is no folder " + folder.string());
}

void OutputOptions::write(const OutputForms& forms) const {
  if (html_file_ == "-") return print(render_html(forms.document()));
  std::optional<Document> document;
  if (html_file_) {
    document = forms.document();
    write_file(*html_file_, render_html(*document));
  }
  if (json_) {
    const std::string json = forms.json();
    return print(json.ends_with('\n') ? json : json + '\n');
  }
  if (focus_) return print(render_csv(forms.focus()));
  if (csv_) return print(render_csv(forms.csv()));
  print(render_terminal(document ? *document : forms.document()));
}

}  // namespace sandfleet
