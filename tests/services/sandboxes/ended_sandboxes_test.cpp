#include "services/sandboxes/ended_sandboxes.hpp"

#include <gtest/gtest.h>

namespace sandfleet {
namespace {

TEST(EndedSandboxes, ForgetsOnlyTheOldestOfTheTenantThatHasTooMany) {
  EndedSandboxes ended;
  ended.add({.id = "quiet's", .tenant = "quiet"});
  for (std::size_t count = 0; count <= EndedSandboxes::kKeptForEachTenant; ++count)
    ended.add({.id = std::to_string(count), .tenant = "busy"});

  EXPECT_EQ(ended.find("0"), nullptr);
  for (const char* id : {"1", "quiet's"}) {
    ASSERT_NE(ended.find(id), nullptr);
    EXPECT_EQ(ended.find(id)->id, id);
  }
}

TEST(EndedSandboxes, FindsTheTenantsLatestWithAKey) {
  EndedSandboxes ended;
  ended.add({.id = "earlier", .tenant = "acme", .key_hash = "k"});
  ended.add({.id = "later", .tenant = "acme", .key_hash = "k"});
  ended.add({.id = "another's", .tenant = "other", .key_hash = "k"});

  ASSERT_NE(ended.find_latest("acme", "k"), nullptr);
  EXPECT_EQ(ended.find_latest("acme", "k")->id, "later");
  EXPECT_EQ(ended.find_latest("third", "k"), nullptr);
}

}  // namespace
}  // namespace sandfleet
