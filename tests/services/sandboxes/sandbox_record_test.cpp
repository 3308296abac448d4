#include "services/sandboxes/sandbox_record.hpp"

#include <nlohmann/json.hpp>

#include "os/files.hpp"
#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

// What record.cbor holds. No field has its default, so one that is not read shows.
SandboxRecord stored_record() {
  const WallTime started(1'700'000'000s);
  return {.identity = {"sd1abc", "secret", 7, PlacementReason::overflow, true, started},
          .options = {.template_name = "base",
                      .payer = {"acme", "search", {{"job", "42"}}},
                      .env = {{"A", "1"}},
                      .time_to_live = 9s,
                      .pauses_on_expiry = true,
                      .resumes_on_use = true,
                      .idempotency_key = "key",
                      .network = {.denies_the_rest = true}},
          .spec = {.name = "workspace",
                   .runtime = Runtime::node,
                   .command = {"node", "main.js"},
                   .main_file = "main.js",
                   .preload = {"fs"},
                   .zygote = false,
                   .env = {{"B", "2"}},
                   .backends = {"docker"},
                   .backend = "docker",
                   .images = {{"docker", "node:22"}},
                   .work_folder = "/home/user",
                   .storage = Storage::disk,
                   .root = "/roots/a",
                   .packages = "/packages/a",
                   .mounts = {{"/data", "/mnt", true}},
                   .network = {"example.com"},
                   .limits = {11s, 12, 1.5, 13, 14, 15, 16, 17, 18, 19},
                   .start_timeout = 20s},
          .payload_folder = "/tmp/payload",
          .lifetime = {true, true, Duration::max(), 2s, 3s, 4s, {}, Lifetime::Pause::idle, 5s, 6s},
          .contexts = {{"c1", "javascript", "/home/user/a"}},
          .token_keys = {"k1", "k2"},
          .lease = 21,
          .handle = "handle",
          .longest_gap = 22s,
          .reported_memory_kills = 25,
          .earlier_usd = 0.1,
          .processes_lost = started + 1s,
          .clock_steps = -26s,
          .age = 23s,
          .program_age = 24s};
}

nlohmann::json fields_of(const SandboxRecord& record) { return nlohmann::json::from_cbor(encode_record(record)); }

// Data folders hold records like this one. Never write the file anew: a change that needs that would lose sandboxes.
TEST(SandboxRecords, AreReadAsEarlierDaemonsWroteThem) {
  const std::string bytes = read_file(SANDFLEET_STORED_RECORD);
  const nlohmann::json read = fields_of(decode_record(bytes));
  EXPECT_EQ(read, fields_of(stored_record()));
  for (const nlohmann::json& change : nlohmann::json::diff(nlohmann::json::from_cbor(bytes), read))
    EXPECT_EQ(change["op"], "add") << change;
}

TEST(SandboxRecords, MayHaveFieldsOfALaterDaemon) {
  nlohmann::json fields = fields_of(stored_record());
  fields["snapshots"] = {1, 2};
  std::string bytes;
  nlohmann::json::to_cbor(fields, bytes);
  EXPECT_EQ(fields_of(decode_record(bytes)), fields_of(stored_record()));
}

TEST(SandboxRecords, KeepWhatIsAbsentAbsent) {
  const SandboxRecord read = decode_record(encode_record(SandboxRecord()));
  EXPECT_FALSE(read.lease || read.longest_gap || read.processes_lost);
  EXPECT_TRUE(read.contexts.empty());
}

RC_GTEST_PROP(SandboxRecords, HoldTextThatIsNotUtf8, ()) {
  const SandboxRecord record{.options = {.env = {{draw_bytes(), draw_bytes()}}, .idempotency_key = draw_bytes()},
                             .handle = draw_bytes()};
  const SandboxRecord read = decode_record(encode_record(record));
  RC_ASSERT(read.options.env == record.options.env);
  RC_ASSERT(read.options.idempotency_key == record.options.idempotency_key);
  RC_ASSERT(read.handle == record.handle);
}

RC_GTEST_PROP(SandboxRecords, ThatAreCutShortAreRefused, ()) {
  const std::string bytes = encode_record(stored_record());
  RC_ASSERT_THROWS_AS(decode_record(bytes.substr(0, draw(0, static_cast<int>(bytes.size()) - 1))), std::exception);
}

}  // namespace
}  // namespace sandfleet::test
