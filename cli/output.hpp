// The forms in which a command gives a report.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "cli/flags/command_line.hpp"
#include "report/document.hpp"

namespace sandfleet {

// Each is made only if it is asked for.
struct OutputForms {
  std::function<Document()> document;  // For the terminal and for HTML.
  std::function<std::string()> json;
  std::function<Table()> csv;
  std::function<Table()> focus;  // Empty if the command has no charges.
};

class OutputOptions {
 public:
  // --json, --csv, --html FILE, and --focus if it has charges.
  void declare(Flags& flags, bool has_charges);

  // Throws if the flags conflict. Call it before any long work.
  void check() const;

  // Prints one form, and also writes the page if that is asked for.
  void write(const OutputForms& forms) const;

 private:
  bool json_ = false;
  bool csv_ = false;
  bool focus_ = false;
  std::optional<std::string> html_file_;
};

}  // namespace sandfleet
