#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace sandfleet {

// What a pool has learned of its traffic, as named lists of numbers.
using Learned = std::map<std::string, std::vector<double>>;

// Is shown each part of that, to read or to overwrite. A part whose meaning changes must take a new name.
using LearnedVisitor = std::function<void(const std::string& name, std::span<double> values)>;

}  // namespace sandfleet
