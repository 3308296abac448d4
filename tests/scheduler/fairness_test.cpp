#include "tests/scheduler/rig.hpp"

namespace sandfleet::test {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

class Fairness : public Rig {
 protected:
  void boot_with_slots(int slots) {
    host_.capacity.total.sandboxes = slots;
    boot({pool_of(0)});
  }

  // Its code is the tenant's letter and a number.
  Call& submit_as(const std::string& code, std::int64_t bytes = 0) {
    return submit_request({.template_name = "python", .code = code, .payer = {code.substr(0, 1)}, .size_bytes = bytes});
  }
};

TEST_F(Fairness, NewcomerWaitsForOnlyOneRunOfAFlood) {
  boot_with_slots(3);
  for (int number = 0; number < 50; ++number) submit_as("a" + std::to_string(number));
  submit_as("b0");
  finish("a1");
  EXPECT_THAT(running(), UnorderedElementsAre("a0", "a2", "b0"));
}

TEST_F(Fairness, TenantThatHoldsMoreThanTheFloodStillGetsItsTurn) {
  boot_with_slots(4);
  for (const char* code : {"b0", "b1", "b2", "a0", "a1", "a2", "b3"}) submit_as(code);
  finish("a0");
  EXPECT_THAT(running(), UnorderedElementsAre("b0", "b1", "b2", "b3"));
}

TEST_F(Fairness, TenantsTakeTurnsAtOneSlotAndEachKeepsItsOrder) {
  boot_with_slots(1);
  for (const char* code : {"a0", "a1", "a2", "b0", "b1", "c0"}) submit_as(code);
  for (const char* next : {"a0", "b0", "c0", "a1", "b1", "a2"}) {
    ASSERT_THAT(running(), ElementsAre(next));
    finish(next);
  }
}

TEST_F(Fairness, FullQueueTurnsAwayTheFloodAndNotTheNewcomer) {
  settings_.queue = {.length = 2, .bytes = 100};
  boot_with_slots(1);
  submit_as("a0");
  const Call& large = submit_as("a1", 90);
  const Call& newest = submit_as("a2");
  const Call& newcomer = submit_as("b0", 20);
  EXPECT_EQ(newest.outcome(), "queue_full");
  EXPECT_EQ(large.outcome(), "queue_full");
  EXPECT_EQ(newcomer.outcome(), "pending");
  EXPECT_EQ(submit_as("a3", 90).outcome(), "queue_full");
}

}  // namespace
}  // namespace sandfleet::test
