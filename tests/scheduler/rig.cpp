#include "tests/scheduler/rig.hpp"

#include <spdlog/spdlog.h>

#include <stdexcept>

namespace sandfleet::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

const std::string& code_in(const FakeGuest& guest) { return guest.processes.back().files.back().content; }

bool has_run(const FakeGuest& guest) { return guest.is_running() && guest.processes.back().is_template_command; }

}  // namespace

const Refusal& Call::refusal() const {
  if (answer->get()) throw std::logic_error("the run was not refused");
  return answer->get().error();
}

std::string_view Call::outcome() const {
  if (!is_answered()) return "pending";
  return answer->get() ? name_of(result().status) : name_of(refusal().code);
}

Template Rig::pool_of(int warm, std::string name) {
  Template spec{.name = std::move(name), .warm_min = warm, .warm_max = warm};
  use_runtime(spec, Runtime::python);
  return spec;
}

Rig::Rig()
    : clock_([this] { run_ready_work(); }),
      ledger_({.path = file_.path()}, clock_.wall_time()),
      ledger_queue_(commits_.get_executor(), clock_, ledger_),
      meter_(clock_, ledger_queue_, ledger_),
      backend_(loop_.get_executor(), clock_) {
  spdlog::set_level(spdlog::level::off);
  // A lease counts for 128 MiB, so it costs 1/8 of a dollar a second.
  host_ = {.capacity = {.total = {.sandboxes = 100, .bytes = kGiB}, .reserves_whole_limits = false},
           .usd_per_hour = 3600};
}

Rig::~Rig() = default;

void Rig::boot(const std::vector<Template>& templates) {
  Backend* const local = has_bases_ ? static_cast<Backend*>(&bases_) : &backend_;
  site_.emplace(meter_, host_, std::map<std::string, Backend*>{{"local", local}});
  Sites sites{&*site_};
  if (second_site_) sites.insert(sites.begin(), second_site_.get());  // First, as the order must mean nothing.
  scheduler_.emplace(loop_.get_executor(), clock_, sites, meter_, templates, settings_);
  runs_.emplace(clock_, *scheduler_, ledger_queue_);
  settle();
}

Call& Rig::submit_request(RunRequest request) {
  Call& call = calls_.emplace_back();
  const auto sink = [&call](OutputStream stream, const std::string& bytes) {
    call.output.at(static_cast<std::size_t>(stream)) += bytes;
  };
  call.answer.emplace(loop_.get_executor(), runs_->run(std::move(request), sink, call.cancel.get_token()));
  settle();
  return call;
}

void Rig::settle_without_commits() {
  loop_.restart();
  loop_.poll();
}

void Rig::run_ready_work() {
  do {
    settle_without_commits();
    commits_.restart();
  } while (commits_.run() > 0);
}

Pending<bool>& Rig::drain() {
  if (!drained_) drained_.emplace(loop_.get_executor(), completion_of(scheduler_->drain()));
  settle();
  return *drained_;
}

std::vector<std::string> Rig::running() const {
  std::vector<std::string> codes;
  for (const FakeGuest& guest : backend_.guests) {
    if (has_run(guest)) codes.push_back(code_in(guest));
  }
  return codes;
}

FakeGuest& Rig::guest_running(std::string_view code) {
  for (FakeGuest& guest : backend_.guests) {
    if (has_run(guest) && code_in(guest) == code) return guest;
  }
  throw std::logic_error("no sandbox is running " + std::string(code));
}

void Rig::finish(std::string_view code) {
  guest_running(code).exit(0);
  advance(kMaintenanceTime);
}

void Rig::TearDown() {
  for (Call& call : calls_) call.cancel.request_stop();
  const Pending<bool>& drained = drain();
  advance(backend_.teardown_time + bases_.start_time + kMaintenanceTime);
  ASSERT_TRUE(drained.is_done());
  EXPECT_EQ(backend_.alive + bases_.alive, 0);
  for (const FakeGuest& guest : backend_.guests) {
    EXPECT_LE(std::ranges::count_if(guest.processes, &ProcessSpec::is_template_command), 1) << "a sandbox was reused";
  }

  const Pending finished(loop_.get_executor(), meter_.finish());
  settle();
  ASSERT_TRUE(finished.get());
  check_ledger();
}

void Rig::check_ledger() const {
  for (const Call& call : calls_) {
    ASSERT_TRUE(call.is_answered());
    if (!call.answer->get()) continue;
    EXPECT_THAT(file_.rows("SELECT status FROM runs WHERE id = '" + call.result().id + "'"),
                ElementsAre(call.outcome()));
  }
  EXPECT_THAT(file_.rows("SELECT id FROM sandboxes WHERE ended_us IS NULL"), IsEmpty());
  EXPECT_THAT(file_.rows("SELECT * FROM intervals WHERE coalesce(duration_us, -1) < 0"), IsEmpty());
  if (!is_wall_time_steady_) return;

  const std::vector<std::string> misfits = file_.rows(R"sql(
    SELECT * FROM (
      SELECT id, state, start_us, start_us + duration_us AS end_us,
             lag(start_us + duration_us, 1, created_us) OVER life AS previous_end_us,
             lead(start_us, 1, ended_us) OVER life AS next_start_us
      FROM sandboxes LEFT JOIN intervals ON sandbox_id = id
      WINDOW life AS (PARTITION BY id ORDER BY sequence))
    WHERE start_us IS NOT previous_end_us OR end_us IS NOT next_start_us)sql");
  EXPECT_THAT(misfits, IsEmpty()) << "the intervals do not tile a sandbox's life";
}

}  // namespace sandfleet::test
