// The flags of `plan`, in two halves: the work, and the terms under which it is done.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/commands/plan/sizes.hpp"
#include "cli/flags/command_line.hpp"
#include "cli/flags/flag_group.hpp"
#include "cli/flags/trace_flags.hpp"
#include "daemon/config/config.hpp"
#include "report/plan/answer.hpp"
#include "report/spend/query.hpp"

namespace sandfleet {

// The config as the daemon of the first data folder would have it. With no file, the host is the catalogue's.
[[nodiscard]] Config config_for_plans(const std::string& file, const std::vector<std::string>& data_dirs);

// A numeric flag with a range. Its value is a Quote that names the flag as its source.
class NumberFlag {
 public:
  NumberFlag(const char* name, double least, double most, bool is_whole = false)
      : name_(name), least_(least), most_(most), is_whole_(is_whole) {}

  void declare(Flags& flags, const std::string& help) { flags.add(name_ + " N", &value_, help); }

  // Nothing if the flag was not given. Throws if its number is out of range.
  [[nodiscard]] std::optional<Quote> get() const;
  void apply_to(Quote& quote) const { quote = get().value_or(quote); }

 private:
  std::string name_;
  double least_;
  double most_;
  bool is_whole_;
  std::optional<double> value_;
};

// The flags for the terms: a sandbox's size, the cloud and the host. The command's options own them.
class PlanTermFlags {
 public:
  void declare(Flags& flags);

  [[nodiscard]] const std::string& template_name() const { return template_name_; }
  [[nodiscard]] GivenSize given_size() const { return {vcpus_.get(), memory_gib_.get()}; }

  // The config's terms, which are those of its daemon, with the flags laid over them.
  [[nodiscard]] PlanTerms terms(const Config& config, bool is_from_ledger) const;

  // The same terms on the cheapest plan of each provider, to look for a cheaper choice. Empty if the flags state a plan
  // or the config has a cloud.
  [[nodiscard]] std::vector<PlanTerms> open_choices(const Config& config, bool is_from_ledger) const;

 private:
  [[nodiscard]] std::vector<Template> templates_planned(const Config& config, bool is_from_ledger) const;
  [[nodiscard]] PlanTerms terms_of_provider(const Config& config, const std::vector<Template>& templates) const;
  void apply_to_host(PlanTerms& terms, const Config& config) const;

  std::string template_name_;
  std::string provider_;
  std::string plan_;
  std::string host_;
  NumberFlag vcpus_{"--vcpus", 0.01, 1024};
  NumberFlag memory_gib_{"--memory-gib", 0.001, 65'536};
  NumberFlag plan_usd_{"--plan-usd-per-month", 0, 1e9};
  NumberFlag host_usd_{"--host-usd-per-hour", 0, 1e6};
  NumberFlag upfront_usd_{"--host-upfront-usd", 0, 1e9};
  NumberFlag term_months_{"--host-term-months", 1, kMonthsAhead, true};
  NumberFlag slots_{"--slots-per-host", 1, 1e6, true};
  NumberFlag ops_usd_{"--ops-usd-per-month", 0, 1e9};
  NumberFlag committed_{"--committed-hosts", 0, 1e6, true};
  NumberFlag cold_start_s_{"--cold-start-s", 0, 3600};
  NumberFlag hit_target_{"--hit-target", 0, 0.999999};
  NumberFlag cloud_warm_{"--cloud-warm", 0, 1e6, true};
};

// The flags for the work: a duration and a volume, a trace, or ledgers. The command's options own them.
class PlanWorkFlags {
 public:
  void declare(Flags& flags);

  [[nodiscard]] bool is_from_ledger() const { return from_ledger_; }
  [[nodiscard]] const std::vector<std::string>& data_dirs() const { return data_dirs_; }

  // Fills in the question's work, and the sizes of its runs. This is the part that can take long.
  void read(PlanQuestion& question, const Config& config, const PlanTermFlags& term_flags) const;

 private:
  void check() const;
  [[nodiscard]] std::optional<double> growth() const;
  [[nodiscard]] std::pair<Trace, Duration> read_file(const Calendar& calendar) const;
  [[nodiscard]] std::pair<Trace, Duration> read_ledgers(RunSizes& sizes, const Calendar& calendar,
                                                        const std::string& template_name) const;
  void replay(PlanQuestion& question, RunSizes& sizes, Trace trace, Duration span) const;

  NumberFlag duration_s_{"--duration-s", 1e-6, 366 * 86'400};
  NumberFlag runs_per_day_{"--runs-per-day", 0, kMostRunsPerDay};
  NumberFlag trace_days_{"--trace-days", 1e-5, 36'500};
  std::optional<std::string> growth_;
  std::optional<std::string> trace_file_;
  TraceFlags trace_;
  FlagGroup for_trace_;
  bool from_ledger_ = false;
  std::vector<std::string> data_dirs_;
  SpendRequest range_;
};

}  // namespace sandfleet
