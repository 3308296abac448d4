// The output of `sandfleet simulate`.
#pragma once

#include <string>

#include "report/sizing/comparison.hpp"

namespace sandfleet {

[[nodiscard]] Table pools_table(const SizingQuestion& question, const SizingComparison& comparison);
[[nodiscard]] Document sizing_document(const SizingQuestion& question, const SizingComparison& comparison);
[[nodiscard]] std::string sizing_json(const SizingQuestion& question, const SizingComparison& comparison);

}  // namespace sandfleet
