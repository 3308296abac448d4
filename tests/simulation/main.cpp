// simulation FIRST_SEED [LAST_SEED]: plays and audits each seed's story. One seed alone also shows its log and ledger.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>

#include <filesystem>
#include <sstream>

#include "os/error.hpp"
#include "os/files.hpp"
#include "tests/simulation/audit.hpp"
#include "tests/simulation/story.hpp"

namespace sandfleet::test {
namespace {

// Any hundred seeds have all of these, or they do not test what they are meant to.
constexpr std::array kExpected{"a crash",
                               "a stop",
                               "a step of the clock",
                               "a lost reply",
                               "a lost start",
                               "a lost zygote",
                               "a zygote's later run",
                               "a refused cloud sandbox",
                               "a tenant over its budget",
                               "a sound cloud sandbox",
                               "a cloud sandbox with a fault",
                               "a Ctrl-C",
                               "a drain that is cut short",
                               "a gap past the limit",
                               "a killed worker",
                               "a worker killed in a gap",
                               "files lost with the worker",
                               "an adopted sandbox",
                               "an adopted paused sandbox",
                               "an adopted cloud sandbox",
                               "an adopted command",
                               "an adopted command's timeout",
                               "an unclaimed sandbox",
                               "a restored sandbox",
                               "a sandbox paused on expiry",
                               "a budget that an earlier daemon has spent",
                               "a cost that equals the ledger's",
                               "answered ok",
                               "answered timeout",
                               "answered sandbox_lost",
                               "answered cancelled",
                               "answered queue_full",
                               "answered queue_timeout",
                               "answered budget_exhausted",
                               "answered ledger_unavailable"};

void show_books(const World& world) {
  for (const char* query : {"SELECT * FROM sessions", "SELECT * FROM sandboxes", "SELECT * FROM intervals"})
    fmt::print(stderr, "{}\n{}\n", query, fmt::join(world.ledger.rows(query), "\n"));
  const auto date = [&world](Instant instant) { return world.clock.to_wall_time(instant).time_since_epoch().count(); };
  for (const auto& [id, real] : world.in_cloud)
    fmt::print(stderr, "{} of sandbox {} was there from {} to {}\n", id, real.label, date(real.began), date(real.ends));
}

// Writes a digest of the ledger, and then each kind of event with its count.
[[noreturn]] void play_and_exit(std::uint64_t seed, bool is_verbose, int report) {
  spdlog::set_level(is_verbose ? spdlog::level::info : spdlog::level::off);
  ::alarm(60);  // A story that hangs then fails with its seed.
  Story story(seed);
  World& world = story.play();
  audit(world);
  if (is_verbose) show_books(world);
  for (const std::string& violation : world.violations) fmt::print(stderr, "seed {}: {}\n", seed, violation);
  const std::string rows = fmt::format("{}", fmt::join(world.ledger.rows("SELECT * FROM intervals"), " "));
  std::string text = fmt::format("{}\n", std::hash<std::string>()(rows));
  for (const auto& [name, count] : world.events) text += fmt::format("{} {}\n", count, name);
  write_all(report, text, "the report");
  std::filesystem::remove_all(std::filesystem::path(world.ledger.path()).parent_path());
  std::fflush(nullptr);
  ::_exit(world.violations.empty() ? 0 : 1);
}

// In a process of its own, which takes the crashed daemons with it. Nothing if it failed.
std::optional<std::string> play(std::uint64_t seed, bool is_verbose) {
  const UniqueFd report = memory_file("");
  const pid_t child = checked(::fork(), "fork");
  if (child == 0) play_and_exit(seed, is_verbose, report.get());
  int status = 0;
  checked(::waitpid(child, &status, 0), "waitpid");
  if (WIFSIGNALED(status)) fmt::print(stderr, "seed {}: ended by signal {}\n", seed, WTERMSIG(status));
  if (status != 0) return std::nullopt;
  return read_file(path_of_descriptor(report.get()));
}

bool play_all(std::uint64_t first, std::uint64_t last) {
  std::map<std::string, std::int64_t> events;
  int failures = 0;
  for (std::uint64_t seed = first; seed <= last; ++seed) {
    const std::optional<std::string> report = play(seed, first == last);
    const bool has_repeated = !report || seed % 20 != 0 || report == play(seed, false);
    if (!has_repeated) fmt::print(stderr, "seed {}: it went differently the second time\n", seed);
    failures += int{!report || !has_repeated};
    std::istringstream lines(report.value_or(""));
    std::string name;
    std::getline(lines, name);
    for (std::int64_t count = 0; std::getline(lines >> count >> std::ws, name);) events[name] += count;
  }
  for (const auto& [name, count] : events) fmt::print("{:>9} {}\n", count, name);
  fmt::print("{} of {} seeds failed\n", failures, last - first + 1);
  for (const char* name : kExpected) {
    if (last - first < 99 || events.contains(name)) continue;
    fmt::print("none had {}\n", name);
    ++failures;
  }
  return failures == 0;
}

}  // namespace
}  // namespace sandfleet::test

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("usage: simulation FIRST_SEED [LAST_SEED]");
  return sandfleet::test::play_all(std::stoull(argv[1]), std::stoull(argv[argc - 1])) ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
