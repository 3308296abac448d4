// The system headers that run.py precompiles for clang-tidy. It defines WITH_NAME for each library that a source
// includes. The functions are never called: they instantiate, once, the templates that most sources would.

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

namespace precompiled {

inline auto use_containers(std::vector<std::string> list, std::map<std::string, std::string> map,
                           std::set<std::string> set, std::optional<std::string> text, std::function<void()> call) {
  list.push_back(map["a"] + std::to_string(1));
  set.insert(text.value_or(""));
  return std::tuple(list, map, set, text, call, std::optional<int>(1), std::optional<double>(1), std::vector<int>{1},
                    std::vector<double>{1}, std::chrono::microseconds(1) + std::chrono::seconds(1));
}

}  // namespace precompiled

#ifdef WITH_ASIO
#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/this_coro.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace precompiled {

inline boost::asio::awaitable<void> use_asio(boost::asio::io_context& io, boost::asio::awaitable<std::string> text,
                                             boost::asio::awaitable<bool> flag) {
  boost::asio::any_io_executor executor = io.get_executor();
  executor = co_await boost::asio::this_coro::executor;
  co_await std::move(text);
  co_await std::move(flag);
  co_await boost::asio::post(executor, boost::asio::use_awaitable);
}

}  // namespace precompiled
#endif

#ifdef WITH_FMT
#include <fmt/format.h>

namespace precompiled {

inline std::string use_fmt(const std::string& text) {
  return fmt::format("{} {} {} {} {} {}", text, std::string_view(text), 1, 1L, 1UL, 1.0);
}

}  // namespace precompiled
#endif

#ifdef WITH_SPDLOG
#include <spdlog/spdlog.h>

namespace precompiled {

inline void use_spdlog(const std::string& text) { spdlog::warn("{}", text); }

}  // namespace precompiled
#endif

#ifdef WITH_JSON
#include <nlohmann/json.hpp>

namespace precompiled {

template <typename Json>
std::string use_json(const std::string& text) {
  Json value = Json::parse(text);
  value["a"] = Json{{"b", text}, {"c", 1}, {"d", 1L}, {"e", 1.0}, {"f", true}, {"g", "h"}, {"i", Json::array()}};
  for (const auto& [name, item] : value.items()) value.push_back(item.template get<double>() > 0 && item == "a");
  return value.dump() + value.at(text).template get<std::string>() + value.value("a", "");
}

inline std::string use_both_jsons() { return use_json<nlohmann::json>("") + use_json<nlohmann::ordered_json>(""); }

}  // namespace precompiled
#endif

#ifdef WITH_GTEST
#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace precompiled {

inline void use_gtest(const std::string& text) {
  EXPECT_EQ(text, "a") << text;
  EXPECT_EQ(text.size(), 1);
  EXPECT_THAT(text, testing::HasSubstr("a"));
}

}  // namespace precompiled
#endif
