// Renders a report's Document or Table in each of its forms.
#pragma once

#include <string>

#include "report/document.hpp"

namespace sandfleet {

[[nodiscard]] std::string render_terminal(const Document& document);
[[nodiscard]] std::string render_csv(const Table& table);

// One page that needs no other file or host.
[[nodiscard]] std::string render_html(const Document& document);

}  // namespace sandfleet
