#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace sandfleet {

// A pool's learned traffic in the form in which it is saved: named lists of numbers.
using Learned = std::map<std::string, std::vector<double>>;

// Called with each list of a pool's learned traffic, to read it or to overwrite it. The names are saved in the data
// folder, so a list whose meaning changes must take a new name.
using LearnedVisitor = std::function<void(const std::string& name, std::span<double> values)>;

}  // namespace sandfleet
