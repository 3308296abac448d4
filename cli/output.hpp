// The forms in which a command gives a report.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "cli/flags/command_line.hpp"
#include "report/document.hpp"

namespace sandfleet {

// Each function is called only if its form is asked for.
struct OutputForms {
  std::function<Document()> document;  // For the terminal and for HTML.
  std::function<std::string()> json;
  std::function<Table()> csv;
  std::function<Table()> focus;  // Empty if the command has no charges.
};

// The flags that choose a report's form, and the printing of it. The command's options own it.
class OutputOptions {
 public:
  // Declares --json, --csv and --html FILE, and --focus if `has_charges`.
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
