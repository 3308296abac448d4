// Lets one list of a struct's fields serve both to write the struct as JSON and to read it back. Times are whole
// microseconds, and enumerators are their numbers.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "core/time.hpp"

namespace sandfleet {

class FieldWriter {
 public:
  explicit FieldWriter(nlohmann::json& json) : json_(json) {}

  template <typename Value>
  void operator()(const char* name, const Value& value) const {
    json_[name] = value;
  }
  void operator()(const char* name, Duration time) const { json_[name] = time.count(); }
  void operator()(const char* name, WallTime time) const { (*this)(name, time.time_since_epoch()); }
  template <typename Value>
  void operator()(const char* name, const std::optional<Value>& value) const {
    if (value) (*this)(name, *value);
  }

  // `visit` is called with a writer and an element.
  template <typename Element, typename Visit>
  void each(const char* name, const std::vector<Element>& elements, Visit visit) const {
    for (const Element& element : elements) visit(FieldWriter(json_[name].emplace_back()), element);
  }

 private:
  nlohmann::json& json_;
};

// A field that the JSON lacks keeps its value. One of the wrong type throws nlohmann::json::exception.
class FieldReader {
 public:
  explicit FieldReader(const nlohmann::json& json) : json_(json) {}

  template <typename Value>
  void operator()(const char* name, Value& value) const {
    if (json_.contains(name)) json_[name].get_to(value);
  }
  void operator()(const char* name, Duration& time) const { time = Duration(json_.value(name, time.count())); }
  void operator()(const char* name, WallTime& time) const {
    time = WallTime(Duration(json_.value(name, time.time_since_epoch().count())));
  }
  template <typename Value>
  void operator()(const char* name, std::optional<Value>& value) const {
    if (json_.contains(name)) (*this)(name, value.emplace());
  }

  template <typename Element, typename Visit>
  void each(const char* name, std::vector<Element>& elements, Visit visit) const {
    if (!json_.contains(name)) return;
    for (const nlohmann::json& element : json_[name]) visit(FieldReader(element), elements.emplace_back());
  }

 private:
  const nlohmann::json& json_;
};

}  // namespace sandfleet
