#include "services/tools/exact_json.hpp"

#include <cstdint>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <vector>

namespace sandfleet {
namespace {

class ExactJsonBuilder final : public nlohmann::json_sax<ExactJson> {
 public:
  explicit ExactJsonBuilder(ExactJson& whole) : next_(&whole) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t /*rounded*/, const string_t& text) override {
    return add(ExactJson::binary(std::vector<std::uint8_t>(text.begin(), text.end())));
  }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(ExactJson::object()); }
  bool start_array(std::size_t /*size*/) override { return open(ExactJson::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    Container& object = containers_.back();
    const auto [place, is_new] = object.places.emplace(name, object.values.size());
    if (is_new) object.values.emplace_back();
    next_ = &object.values[place->second];
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const ExactJson::exception& error) override {
    throw std::invalid_argument(error.what());
  }

 private:
  // An array or an object that has yet to be closed. The library's ordered objects search all their keys at each
  // insertion, and copy their values as they grow, so the members are gathered here first.
  struct Container {
    ExactJson* target;
    std::vector<ExactJson> values;
    std::map<std::string, std::size_t> places;  // The index in `values` of each key's value.
  };

  bool add(ExactJson value) {
    if (!containers_.empty() && containers_.back().target->is_array())
      next_ = &containers_.back().values.emplace_back();
    *next_ = std::move(value);
    return true;
  }

  bool open(ExactJson empty) {
    add(std::move(empty));
    containers_.push_back({next_, {}, {}});
    return true;
  }

  bool close() {
    Container closed = std::move(containers_.back());
    containers_.pop_back();
    if (closed.target->is_array()) {
      *closed.target = std::move(closed.values);
      return true;
    }
    std::vector<std::string_view> names(closed.values.size());
    for (const auto& [name, place] : closed.places) names[place] = name;
    auto& members = closed.target->get_ref<ExactJson::object_t&>();
    members.reserve(names.size());
    for (std::size_t place = 0; place < names.size(); ++place)
      members.emplace_back(std::string(names[place]), std::move(closed.values[place]));
    return true;
  }

  ExactJson* next_;  // Where the next value goes, unless it is an element of an array.
  std::deque<Container> containers_;
};

void append_exact_text(std::string& text, const ExactJson& value) {
  if (value.is_binary()) {
    text.append(value.get_binary().begin(), value.get_binary().end());
  } else if (value.is_primitive()) {
    text += value.dump();
  } else {
    text += value.is_object() ? '{' : '[';
    for (auto each = value.begin(); each != value.end(); ++each) {
      if (each != value.begin()) text += ',';
      if (value.is_object()) text += ExactJson(each.key()).dump() + ':';
      append_exact_text(text, *each);
    }
    text += value.is_object() ? '}' : ']';
  }
}

}  // namespace

ExactJson parse_exact_json(std::string_view text) {
  ExactJson whole;
  ExactJsonBuilder builder(whole);
  ExactJson::sax_parse(text, &builder);
  return whole;
}

std::string exact_text(const ExactJson& value) {
  std::string text;
  append_exact_text(text, value);
  return text;
}

bool is_number(const ExactJson& value) { return value.is_number() || value.is_binary(); }

}  // namespace sandfleet
